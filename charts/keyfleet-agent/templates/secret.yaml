{{- range $value := list "joinToken" "hubProxy" }}
{{- if and (get $.Values $value) (get $.Values (print $value "Secret")).name }}
{{- fail (printf "set %s or %sSecret.name, not both" $value $value) }}
{{- end }}
{{- end }}
{{- if or .Values.joinToken .Values.hubProxy }}
apiVersion: v1
kind: Secret
metadata:
  name: keyfleet-agent
  {{- include "keyfleet-agent.metadata" . | nindent 2 }}
data:
  {{- with .Values.joinToken }}
  token: {{ b64enc . | quote }}
  {{- end }}
  {{- with .Values.hubProxy }}
  proxy: {{ b64enc . | quote }}
  {{- end }}
{{- end }}
