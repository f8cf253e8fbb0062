{{- /*
Helm can't plan an object whose CRD is not there yet. So the first install creates grants by a hook, marked as the
release's, and the next upgrade adopts them. Until then Helm does not track them, and hooks must delete them too.

A grant's name ends in a hash of its spec, since Helm 3 does not update what it adopts. A changed grant is thus a
new one, which exists before the old one goes.
*/}}
{{- define "keyfleet-hub.grant" }}
---
apiVersion: keyfleet.io/v1
kind: PlacementGrant
metadata:
  name: {{ quote .name }}
  labels:
    {{- include "keyfleet-hub.labels" .root | nindent 4 }}
  {{- with .hooks }}
  annotations:
    meta.helm.sh/release-name: {{ quote $.root.Release.Name }}
    meta.helm.sh/release-namespace: {{ quote $.root.Release.Namespace }}
    helm.sh/hook: {{ . }}
    helm.sh/hook-delete-policy: before-hook-creation{{ if not $.spec }},hook-succeeded{{ end }}
  {{- end }}
{{- /* A hook deletes an object by replacing it and cleaning up. The replacement grants nothing. */}}
spec: {{ .spec | default (dict "from" dict "to" dict) | toJson }}
{{- end }}

{{- $wanted := dict }}
{{- range $name, $spec := .Values.grants }}
{{- if $spec }}
{{- $_ := set $wanted (printf "%s-%s" $name (toJson $spec | sha256sum | trunc 8)) $spec }}
{{- end }}
{{- end }}

{{- if .Capabilities.APIVersions.Has "keyfleet.io/v1/PlacementGrant" }}
  {{- range $name, $spec := $wanted }}
    {{- include "keyfleet-hub.grant" (dict "root" $ "name" $name "spec" $spec) }}
  {{- end }}
  {{- range (lookup "keyfleet.io/v1" "PlacementGrant" "" "").items }}
    {{- $marks := .metadata.annotations | default dict }}
    {{- $isOurs := and (eq (get $marks "meta.helm.sh/release-name") $.Release.Name) (eq (get $marks "meta.helm.sh/release-namespace") $.Release.Namespace) }}
    {{- if and $isOurs (hasKey $marks "helm.sh/hook") (not (hasKey $wanted .metadata.name)) }}
      {{- include "keyfleet-hub.grant" (dict "root" $ "name" .metadata.name "hooks" "post-install,post-upgrade") }}
    {{- end }}
  {{- end }}
{{- else }}
  {{- range $name, $spec := $wanted }}
    {{- include "keyfleet-hub.grant" (dict "root" $ "name" $name "spec" $spec "hooks" "post-install,post-upgrade,post-rollback") }}
    {{- /* `helm template` finds nothing, and must not print a second object of the name. */}}
    {{- if lookup "v1" "Namespace" "" "kube-system" }}
      {{- include "keyfleet-hub.grant" (dict "root" $ "name" $name "hooks" "post-delete") }}
    {{- end }}
  {{- end }}
{{- end }}
