{{- if .Values.grafanaDashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: keyfleet-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict) .Values.grafanaDashboard.labels (include "keyfleet-hub.labels" . | fromYaml) | toJson }}
data:
  keyfleet.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
