apiVersion: v1
kind: ServiceAccount
metadata: {name: keyfleet-viewer, namespace: keyfleet-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: keyfleet-viewer}
rules:
  - apiGroups: [keyfleet.io]
    resources: [externalsecrets, bundles, pushsecrets, tsigkeys, secretstores, clustersecretstores, workloadclusters]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: keyfleet-viewer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: keyfleet-viewer}
subjects: [{kind: ServiceAccount, name: keyfleet-viewer, namespace: keyfleet-system}]
