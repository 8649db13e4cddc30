apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "ingress.selector" . | nindent 4 }}
  annotations:
    ingressclass.kubernetes.io/is-default-class: {{ .Values.defaultClass | quote }}
spec:
  controller: example.com/ingress
