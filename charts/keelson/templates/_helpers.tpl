{{/* A cluster has one Keelson, so names do not depend on the release's. */}}
{{- define "keelson.selector" -}}
app.kubernetes.io/name: keelson
{{- end }}

{{/* Keeps the kubelet from expanding $(NAME) in a user's text. */}}
{{- define "keelson.literal" -}}
{{ replace "$" "$$" . | toJson }}
{{- end }}
