{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: keyfleet-hub-metrics
  {{- include "keyfleet-hub.metadata" . | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    {{- include "keyfleet-hub.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: keyfleet-hub
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict) .Values.serviceMonitor.labels (include "keyfleet-hub.labels" . | fromYaml) | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "keyfleet-hub.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval | quote }}
{{- end }}
