{{- define "keyfleet-agent.selector" -}}
app.kubernetes.io/name: keyfleet-agent
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "keyfleet-agent.labels" -}}
{{ include "keyfleet-agent.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/part-of: keyfleet
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The namespace and labels of an object. */}}
{{- define "keyfleet-agent.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "keyfleet-agent.labels" . | nindent 2 }}
{{- end }}

{{- define "keyfleet-agent.image" -}}
{{- with .registry }}{{ . }}/{{ end }}{{ .repository }}:{{ .tag }}{{ with .digest }}@{{ . }}{{ end }}
{{- end }}

{{/* The rights that delivering takes. */}}
{{- define "keyfleet-agent.targetRules" -}}
{{- $verbs := list "get" "list" "watch" "create" "patch" "delete" -}}
- apiGroups: [""]
  resources: [secrets{{ if .genericTargets.enabled }}, configmaps{{ end }}]
  verbs: {{ toJson $verbs }}
{{- if (.restart).enabled }}
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [get, list, patch]
- apiGroups: [argoproj.io]
  resources: [rollouts]
  verbs: [get, list, patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
{{- end }}
{{- if .genericTargets.enabled }}
{{- range .genericTargets.resources }}
- apiGroups: [{{ quote .apiGroup }}]
  resources: {{ toJson .resources }}
  verbs: {{ toJson (.verbs | default $verbs) }}
{{- end }}
{{- end }}
{{- end }}

{{/* The rights on cluster-scoped kinds. No Namespace or CRD is ever deleted. */}}
{{- define "keyfleet-agent.clusterKindRules" -}}
{{- if .enabled }}
{{- range .clusterKinds }}
- apiGroups: [{{ quote .apiGroup }}]
  resources: [{{ quote .resource }}]
  verbs: [get, list, watch, create, patch{{ if not (has .resource (list "namespaces" "customresourcedefinitions")) }}, delete{{ end }}]
{{- end }}
{{- end }}
{{- end }}

{{/* The fields of the pod that are given as values, and are not empty. */}}
{{- define "keyfleet-agent.podOptions" -}}
{{- range $field, $value := pick . "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
{{- if $value }}
{{ toYaml (dict $field $value) }}
{{- end }}
{{- end }}
{{- end }}
