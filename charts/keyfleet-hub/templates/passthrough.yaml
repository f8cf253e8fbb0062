{{- if .Values.ingress.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: keyfleet-hub
  {{- include "keyfleet-hub.metadata" . | nindent 2 }}
  {{- with .Values.ingress.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  rules:
    - host: {{ include "keyfleet-hub.publicHost" . | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: keyfleet-hub, port: {name: grpc}}
{{- end }}
{{- if .Values.tlsRoute.enabled }}
---
apiVersion: gateway.networking.k8s.io/{{ .Capabilities.APIVersions.Has "gateway.networking.k8s.io/v1/TLSRoute" | ternary "v1" "v1alpha2" }}
kind: TLSRoute
metadata:
  name: keyfleet-hub
  {{- include "keyfleet-hub.metadata" . | nindent 2 }}
spec:
  parentRefs: {{ .Values.tlsRoute.parentRefs | default nil | required "tlsRoute.parentRefs must name a Gateway" | toJson }}
  hostnames: [{{ include "keyfleet-hub.publicHost" . | quote }}]
  rules:
    - backendRefs:
        - {name: keyfleet-hub, port: {{ .Values.service.port }}}
{{- end }}
