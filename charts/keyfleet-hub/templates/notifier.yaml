apiVersion: v1
kind: ServiceAccount
metadata:
  name: keyfleet-notifier
  {{- include "keyfleet-hub.metadata" . | nindent 2 }}
automountServiceAccountToken: false
---
# Lets a caller tell the hub that a key has changed. The API server has no such subresource.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keyfleet-notifier
  labels:
    {{- include "keyfleet-hub.labels" . | nindent 4 }}
rules:
  - apiGroups: [keyfleet.io]
    resources: [secretstores/refresh, clustersecretstores/refresh]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keyfleet-notifier
  labels:
    {{- include "keyfleet-hub.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: keyfleet-notifier}
subjects:
  - {kind: ServiceAccount, name: keyfleet-notifier, namespace: {{ quote .Release.Namespace }}}
