apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: externalsecrets.external-secrets.io}
spec:
  group: external-secrets.io
  names: {kind: ExternalSecret, plural: externalsecrets}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema: &schema
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                refreshInterval: {type: string, default: 1h0m0s}
                target:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  default: {creationPolicy: Owner, deletionPolicy: Retain}
    - name: v1beta1
      served: true
      storage: false
      schema: *schema
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: secretstores.external-secrets.io}
spec:
  group: external-secrets.io
  names: {kind: SecretStore, plural: secretstores}
  scope: Namespaced
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clustersecretstores.external-secrets.io}
spec:
  group: external-secrets.io
  names: {kind: ClusterSecretStore, plural: clustersecretstores}
  scope: Cluster
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: grafanas.generators.external-secrets.io}
spec:
  group: generators.external-secrets.io
  names: {kind: Grafana, plural: grafanas}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterexternalsecrets.external-secrets.io}
spec:
  group: external-secrets.io
  names: {kind: ClusterExternalSecret, plural: clusterexternalsecrets}
  scope: Cluster
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pushsecrets.external-secrets.io}
spec:
  group: external-secrets.io
  names: {kind: PushSecret, plural: pushsecrets}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                refreshInterval: {type: string, default: 1h0m0s}
                updatePolicy: {type: string, default: Replace}
                deletionPolicy: {type: string, default: None}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: passwords.generators.external-secrets.io}
spec:
  group: generators.external-secrets.io
  names: {kind: Password, plural: passwords}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                length: {type: integer, default: 24}
                noUpper: {type: boolean, default: false}
                allowRepeat: {type: boolean, default: false}
                encoding: {type: string, default: raw}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: uuids.generators.external-secrets.io}
spec:
  group: generators.external-secrets.io
  names: {kind: UUID, plural: uuids}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: sshkeys.generators.external-secrets.io}
spec:
  group: generators.external-secrets.io
  names: {kind: SSHKey, plural: sshkeys}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clustergenerators.generators.external-secrets.io}
spec:
  group: generators.external-secrets.io
  names: {kind: ClusterGenerator, plural: clustergenerators}
  scope: Cluster
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
