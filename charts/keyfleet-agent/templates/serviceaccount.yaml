apiVersion: v1
kind: ServiceAccount
metadata:
  name: keyfleet-agent
  {{- include "keyfleet-agent.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
