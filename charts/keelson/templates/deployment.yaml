{{- $image := required "no image is set, and only a release has a default; build one with `make image`, then pass --image or set the value image" .Values.image }}
{{- $api := .Values.apiServer }}
{{- /* helm upgrade --reuse-values leaves out the defaults that an earlier chart did not have. */}}
{{- $nodeLabel := $api.nodeLabel | default "node-role.kubernetes.io/control-plane" }}
{{- $local := or (hasPrefix "127." $api.host) (eq $api.host "::1" "localhost") }}
{{- if and $local (not .Values.hostNetwork) }}
{{- fail "only the host network has the API server on loopback; with hostNetwork=false, set apiServer.host to its address or to \"\"" }}
{{- end }}
{{- $webhookPort := include "keelson.webhookPort" . }}
{{- if eq $webhookPort (toString .Values.httpPort) }}
{{- fail "--webhook-address has the port of httpPort; give it another, such as :9292" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: keelson
  namespace: {{ .Release.Namespace }}
  labels: {{- include "keelson.selector" . | nindent 4 }}
  {{- with .Chart.Annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "keelson.selector" . | nindent 6 }}
  strategy:
    type: RollingUpdate
    # On the host network a new pod may need the old one's port.
    rollingUpdate:
      maxSurge: {{ ternary 0 1 .Values.hostNetwork }}
      maxUnavailable: {{ ternary 1 0 .Values.hostNetwork }}
  template:
    metadata:
      labels: {{ merge (include "keelson.selector" . | fromYaml) (.Values.podLabels | default dict) | toJson }}
      {{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
      {{- with (.Values.serviceAccount | default dict).annotations }}
      {{- /* The clouds' webhooks read the account only when a pod is made. */}}
      {{- $_ := set $annotations "keelson.dev/service-account" (toJson . | sha256sum | trunc 16) }}
      {{- end }}
      {{- with $annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: keelson
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      dnsPolicy: {{ .Values.dnsPolicy }}
      enableServiceLinks: false
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ toJson . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") .Values.nodeSelector | toJson }}
      affinity:
        {{- if $local }}
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              # Its value is "true" on k3s and empty with kubeadm.
              - matchExpressions:
                  - {key: {{ $nodeLabel }}, operator: Exists}
        {{- end }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "keelson.selector" . | nindent 20 }}
      tolerations:
        {{- if .Values.hostNetwork }}
        - {key: node.kubernetes.io/not-ready, effect: NoSchedule}
        - {key: node.kubernetes.io/network-unavailable, effect: NoSchedule}
        - {key: node.cilium.io/agent-not-ready, operator: Exists}
        {{- end }}
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Equal, value: "true", effect: NoSchedule}
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node-role.kubernetes.io/etcd, operator: Exists, effect: NoExecute}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
        {{- range .Values.tolerations }}
        - {{ toJson . }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: keelson
          image: {{ toJson $image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - run
            - --log-format=json
            - --http-address=:{{ .Values.httpPort }}
            {{- if or $local (not $api.host) }}
            - --api-server-port={{ $api.port }}
            - --job-bootstrap-selector={{ $nodeLabel }}={{ $api.nodeRole }}
            {{- end }}
            {{- range .Values.args }}
            {{- if hasPrefix "--http-address" . }}
            {{- fail "--http-address would move the probes away from the kubelet; set the value httpPort instead" }}
            {{- end }}
            - {{ include "keelson.literal" . }}
            {{- end }}
          env:
            # With this a restarted container takes its own lease back at once.
            - name: POD_UID
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: metadata.uid}
            - name: DEFAULT_JOB_IMAGE
              value: {{ toJson $image }}
            {{- if $api.host }}
            - name: KUBERNETES_SERVICE_HOST
              value: {{ toJson $api.host }}
            - name: KUBERNETES_SERVICE_PORT
              value: {{ quote $api.port }}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.httpPort }}, protocol: TCP}
            {{- with $webhookPort }}
            - {name: webhook, containerPort: {{ . }}, protocol: TCP}
            {{- end }}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
