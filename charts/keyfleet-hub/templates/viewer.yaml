apiVersion: v1
kind: ServiceAccount
metadata:
  name: keyfleet-viewer
  {{- include "keyfleet-hub.metadata" . | nindent 2 }}
automountServiceAccountToken: false
---
# The Fleet API shows a caller what it may list.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keyfleet-viewer
  labels:
    {{- include "keyfleet-hub.labels" . | nindent 4 }}
rules:
  - apiGroups: [keyfleet.io]
    resources: [externalsecrets, bundles, pushsecrets, tsigkeys, workloadclusters]
    verbs: [list]
  # The API server lists no status, so this shows a store's health and not its spec.
  - apiGroups: [keyfleet.io]
    resources: [secretstores/status, clustersecretstores/status]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keyfleet-viewer
  labels:
    {{- include "keyfleet-hub.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: keyfleet-viewer}
subjects:
  - {kind: ServiceAccount, name: keyfleet-viewer, namespace: {{ quote .Release.Namespace }}}
{{- with .Values.viewers }}
---
# What `keyfleet status` needs to find the hub, reach it and ask as keyfleet-viewer.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: keyfleet-viewers
  {{- include "keyfleet-hub.metadata" $ | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps, services]
    resourceNames: [keyfleet-hub]
    verbs: [get]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [keyfleet-viewer]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: keyfleet-viewers
  {{- include "keyfleet-hub.metadata" $ | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: keyfleet-viewers}
subjects: {{ toJson . }}
{{- end }}
