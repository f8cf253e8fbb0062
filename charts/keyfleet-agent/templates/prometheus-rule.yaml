{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: keyfleet-agent
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict) .Values.prometheusRule.labels (include "keyfleet-agent.labels" . | fromYaml) | toJson }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "RELEASE_NAMESPACE" .Release.Namespace | nindent 2 }}
{{- end }}
