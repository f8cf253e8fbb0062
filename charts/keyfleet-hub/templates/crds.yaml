{{- /*
Helm never upgrades what is in crds/, so these are ordinary objects of the release that an uninstall leaves behind.
files/crds.yaml is the output of `keyfleet crds`.
*/}}
{{- $metadata := "\nmetadata:\n  annotations: {helm.sh/resource-policy: keep}\n" }}
{{ .Files.Get "files/crds.yaml" | replace "\nmetadata:\n" $metadata }}
