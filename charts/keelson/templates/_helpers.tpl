{{/* A cluster has one Keelson, so names do not depend on the release's. */}}
{{- define "keelson.selector" -}}
app.kubernetes.io/name: keelson
{{- end }}

{{/* Keeps the kubelet from expanding $(NAME) in a user's text. */}}
{{- define "keelson.literal" -}}
{{ replace "$" "$$" . | toJson }}
{{- end }}

{{/* The port of the last --webhook-address among the flags, unless nothing outside the pod can reach it. */}}
{{- define "keelson.webhookPort" -}}
{{- $address := regexFindAll " --webhook-address[= ][^ ]*" (print " " (join " " (.Values.args | default list))) -1 | last | default "" }}
{{- if not (regexMatch "[= ](127[.][0-9.]+|localhost|.::1.):" $address) }}
{{- regexFind ":[1-9][0-9]*$" $address | trimPrefix ":" }}
{{- end }}
{{- end }}
