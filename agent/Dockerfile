# From the top of the repository: docker build -f agent/Dockerfile -t keyfleet-agent .
ARG RUST_IMAGE=rust:1.95-slim-bookworm

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY . .
# Naming the target keeps the flag away from procedural macros, which can't be static.
RUN RUSTFLAGS="-C target-feature=+crt-static" cargo install --locked --profile small --target host-tuple --path agent --root out

# No public roots: the agent has the hub's CA from its token, and the API server's from its pod.
FROM scratch
COPY --from=build /src/LICENSE /LICENSE
COPY --from=build /src/out/bin/keyfleet-agent /keyfleet-agent
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/keyfleet-agent"]
