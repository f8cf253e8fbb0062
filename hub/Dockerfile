# From the top of the repository: docker build -f hub/Dockerfile -t keyfleet-hub .
ARG RUST_IMAGE=rust:1.95-slim-bookworm

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY . .
# Naming the target keeps the flag away from procedural macros, which can't be static.
RUN RUSTFLAGS="-C target-feature=+crt-static" cargo install --locked --target host-tuple --path hub/server --root out

FROM scratch
# For stores with public certificates. Time zones are compiled in.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /src/LICENSE /LICENSE
COPY --from=build /src/out/bin/keyfleet-hub /keyfleet-hub
USER 65532:65532
EXPOSE 8080 8443
ENTRYPOINT ["/keyfleet-hub"]
