apiVersion: v1
kind: ServiceAccount
metadata:
  name: keyfleet-hub
  {{- include "keyfleet-hub.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
