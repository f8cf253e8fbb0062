apiVersion: keyfleet.io/v1
kind: PlacementGrant
metadata: {name: payments}
spec:
  from: {namespaces: [payments]}
  to: {clusterSelector: {matchLabels: {env: prod}}}
---
apiVersion: keyfleet.io/v1
kind: SecretStore
metadata: {name: vault, namespace: payments}
spec:
  provider:
    vault:
      server: VAULT_URL
      path: secret
      version: v2
      auth: {tokenSecretRef: {name: vault-token, key: token}}
---
apiVersion: keyfleet.io/v1
kind: ExternalSecret
metadata: {name: db, namespace: payments}
spec:
  refreshInterval: 1h
  secretStoreRef: {name: vault}
  dataFrom:
    - extract: {key: db}
  placement:
    clusterSelector: {matchLabels: {env: prod}}
  rollout:
    waves:
      - {name: canary, clusters: [east], soak: 10m}
