# Timers that would change a value run for 100 years (876000h), so that a recording stays at rest.
apiVersion: keyfleet.io/v1
kind: PlacementGrant
metadata: {name: apps}
spec:
  from: {namespaces: [apps]}
  to: {clusters: [local], clusterSelector: {}, namespaces: ["*"]}
  kinds: [Secret, ConfigMap, NetworkPolicy.networking.k8s.io]
  adopt: true
---
apiVersion: v1
kind: Secret
metadata: {name: vault-token, namespace: apps}
stringData: {token: VAULT_TOKEN}
---
apiVersion: keyfleet.io/v1
kind: SecretStore
metadata: {name: vault, namespace: apps}
spec:
  provider:
    vault: {server: "VAULT_URL", path: secret, auth: {tokenSecretRef: {name: vault-token, key: token}}}
---
# Restart ledgers, a workload's annotation, and resolved references.
apiVersion: keyfleet.io/v1
kind: ExternalSecret
metadata: {name: db, namespace: apps}
spec:
  secretStoreRef: {name: vault}
  dataFrom: [{extract: {key: db}}]
  refreshInterval: 1s
  target: {deletionPolicy: Delete}
  restart: {referencing: true}
  placement: {clusters: [local], clusterSelector: {matchLabels: {env: prod}}}
---
# Targets with other marks and field managers.
apiVersion: keyfleet.io/v1
kind: ExternalSecret
metadata: {name: merged, namespace: apps}
spec:
  secretStoreRef: {name: vault}
  dataFrom: [{extract: {key: plain}}]
  target: {name: shared, creationPolicy: Merge}
  placement: {clusters: [local], clusterSelector: {matchLabels: {env: prod}}}
---
apiVersion: keyfleet.io/v1
kind: ExternalSecret
metadata: {name: adopted, namespace: apps}
spec:
  secretStoreRef: {name: vault}
  dataFrom: [{extract: {key: plain}}]
  target: {adopt: true}
  placement: {clusterSelector: {matchLabels: {env: prod}}}
---
apiVersion: keyfleet.io/v1
kind: ExternalSecret
metadata: {name: immutable, namespace: apps}
spec:
  secretStoreRef: {name: vault}
  dataFrom: [{extract: {key: plain}}]
  target: {immutable: true}
  placement: {clusterSelector: {matchLabels: {env: prod}}}
---
apiVersion: keyfleet.io/v1
kind: ExternalSecret
metadata: {name: fan-out, namespace: apps}
spec:
  secretStoreRef: {name: vault}
  dataFrom: [{extract: {key: plain}}]
  placement: {clusterSelector: {matchLabels: {env: prod}}, namespaceSelector: {matchLabels: {team: apps}}}
---
# The agents' lists of kinds. The API server adds defaults to the NetworkPolicy.
apiVersion: keyfleet.io/v1
kind: Bundle
metadata: {name: bundle, namespace: apps}
spec:
  substituteFrom: [{secretStoreRef: {name: vault}, remoteRef: {key: plain}}]
  manifests:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: bundled}, data: {password: "${password}"}}
    - apiVersion: networking.k8s.io/v1
      kind: NetworkPolicy
      metadata: {name: bundled}
      spec: {podSelector: {}, ingress: [{ports: [{port: 8080}]}]}
  placement: {clusters: [local], clusterSelector: {matchLabels: {env: prod}}}
---
# Pinned values, which Vault no longer gives.
apiVersion: keyfleet.io/v1
kind: ExternalSecret
metadata: {name: created-once, namespace: apps}
spec:
  secretStoreRef: {name: vault}
  dataFrom: [{extract: {key: pinned}}]
  refreshPolicy: CreatedOnce
  placement: {clusterSelector: {matchLabels: {env: prod}}}
---
apiVersion: keyfleet.io/v1
kind: ExternalSecret
metadata: {name: on-change, namespace: apps}
spec:
  secretStoreRef: {name: vault}
  dataFrom: [{extract: {key: pinned}}]
  refreshPolicy: OnChange
  placement: {clusterSelector: {matchLabels: {env: prod}}}
---
apiVersion: keyfleet.io/v1
kind: ExternalSecret
metadata: {name: interval-zero, namespace: apps}
spec:
  secretStoreRef: {name: vault}
  dataFrom: [{extract: {key: pinned}}]
  refreshInterval: "0"
  placement: {clusterSelector: {matchLabels: {env: prod}}}
---
# A pinned clock, a pinned date of issue, and values that are seeded by the key of the hashes.
apiVersion: keyfleet.io/v1
kind: ExternalSecret
metadata: {name: clock, namespace: apps}
spec:
  secretStoreRef: {name: vault}
  dataFrom: [{extract: {key: plain}}]
  refreshInterval: 876000h
  target: {template: {data: {rendered: "{{ now | unixEpoch }}"}}}
  placement: {clusterSelector: {matchLabels: {env: prod}}}
---
apiVersion: keyfleet.io/v1
kind: ExternalSecret
metadata: {name: certificate, namespace: apps}
spec:
  secretStoreRef: {name: vault}
  dataFrom: [{extract: {key: plain}}]
  target:
    template:
      data:
        ca.crt: '{{ (genCAWithKey "example" 36500 (genPrivateKey "ecdsa")).Cert }}'
        salt: "{{ randAlphaNum 16 }}"
  placement: {clusterSelector: {matchLabels: {env: prod}}}
---
# Generated values.
apiVersion: keyfleet.io/v1
kind: Password
metadata: {name: password, namespace: apps}
spec: {}
---
apiVersion: keyfleet.io/v1
kind: UUID
metadata: {name: uuid, namespace: apps}
spec: {}
---
apiVersion: keyfleet.io/v1
kind: SSHKey
metadata: {name: ssh, namespace: apps}
spec: {keyType: ed25519}
---
apiVersion: keyfleet.io/v1
kind: ExternalSecret
metadata: {name: generated, namespace: apps}
spec:
  refreshInterval: 876000h
  dataFrom:
    - sourceRef: {generatorRef: {kind: Password, name: password}}
    - sourceRef: {generatorRef: {kind: UUID, name: uuid}}
    - sourceRef: {generatorRef: {kind: SSHKey, name: ssh}}
  placement: {clusters: [local], clusterSelector: {matchLabels: {env: prod}}}
---
apiVersion: keyfleet.io/v1
kind: TSIGKey
metadata: {name: dns, namespace: apps}
spec:
  placement: {clusterSelector: {matchLabels: {env: prod}}}
---
# Rollouts, with east as the first wave.
apiVersion: keyfleet.io/v1
kind: ExternalSecret
metadata: {name: soaking, namespace: apps}
spec:
  secretStoreRef: {name: vault}
  dataFrom: [{extract: {key: soaking}}]
  rollout: {waves: [{name: canary, clusters: [east], soak: 876000h}]}
  placement: {clusters: [local], clusterSelector: {matchLabels: {env: prod}}}
---
apiVersion: keyfleet.io/v1
kind: ExternalSecret
metadata: {name: undone, namespace: apps}
spec:
  secretStoreRef: {name: vault}
  dataFrom: [{extract: {key: undone}}]
  rollout: {waves: [{name: canary, clusters: [east], soak: 876000h}]}
  placement: {clusters: [local], clusterSelector: {matchLabels: {env: prod}}}
---
apiVersion: keyfleet.io/v1
kind: ExternalSecret
metadata: {name: paused, namespace: apps}
spec:
  secretStoreRef: {name: vault}
  dataFrom: [{extract: {key: paused}}]
  rollout: {waves: [{name: canary, clusters: [east], soak: 876000h}]}
  placement: {clusters: [local], clusterSelector: {matchLabels: {env: prod}}}
---
# A push ledger, and a push to the fleet.
apiVersion: v1
kind: Secret
metadata: {name: source, namespace: apps}
stringData: {password: one}
---
apiVersion: keyfleet.io/v1
kind: PushSecret
metadata: {name: push, namespace: apps}
spec:
  selector: {secret: {name: source}}
  secretStoreRefs: [{name: vault}]
  data: [{match: {secretKey: password, remoteRef: {remoteKey: pushed, property: password}}}]
  deletionPolicy: Delete
---
apiVersion: keyfleet.io/v1
kind: PushSecret
metadata: {name: copy, namespace: apps}
spec:
  selector: {secret: {name: source}}
  data: [{match: {remoteRef: {remoteKey: copy}}}]
  placement: {clusterSelector: {matchLabels: {env: prod}}}
---
# The rest are deleted or lose their clusters later.
apiVersion: keyfleet.io/v1
kind: ExternalSecret
metadata: {name: left, namespace: apps}
spec:
  refreshInterval: "0"
  dataFrom: [{sourceRef: {generatorRef: {kind: Password, name: password}}}]
  placement: {clusterSelector: {matchLabels: {env: prod}}, onRemoval: Keep}
---
apiVersion: keyfleet.io/v1
kind: ExternalSecret
metadata: {name: put-back, namespace: apps}
spec:
  refreshInterval: "0"
  dataFrom: [{sourceRef: {generatorRef: {kind: Password, name: password}}}]
  placement: {clusterSelector: {matchLabels: {env: prod}}}
---
apiVersion: keyfleet.io/v1
kind: ExternalSecret
metadata: {name: deleted, namespace: apps}
spec:
  secretStoreRef: {name: vault}
  dataFrom: [{extract: {key: plain}}]
  placement: {clusterSelector: {matchLabels: {env: prod}}}
---
apiVersion: keyfleet.io/v1
kind: ExternalSecret
metadata: {name: web, namespace: apps}
spec:
  secretStoreRef: {name: vault}
  dataFrom: [{extract: {key: plain}}]
  placement: {clusterSelector: {matchLabels: {tier: web}}}
