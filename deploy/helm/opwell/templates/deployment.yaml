apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "opwell.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: { maxSurge: 0, maxUnavailable: {{ .Values.maxUnavailable }} }
  selector:
    matchLabels: {{- include "opwell.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "opwell.labels" . | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ quote .Values.metricsPort }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.drainDelaySeconds .Values.drainTimeoutSeconds 5 }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        {{- if and (eq .Values.gpu.resource "amd.com/gpu") .Values.gpu.count (not .Values.gpu.groups) }}
        {{- fail "set gpu.groups to the id of the group that owns /dev/kfd on the nodes" }}
        {{- end }}
        supplementalGroups: {{ toJson .Values.gpu.groups }}
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: opwell
          image: {{ quote .Values.image }}
          args:
            - --listen=[::]:{{ .Values.port }}
            # For the probes: the kubelet's own gRPC probe cannot use TLS.
            - --listen=unix:/run/opwell/opwelld.sock
            - --metrics=[::]:{{ .Values.metricsPort }}
            - --log-format=json
            - --max-connection-age={{ .Values.maxConnectionAgeSeconds }}
            - --drain-delay={{ .Values.drainDelaySeconds }}
            - --drain-timeout={{ .Values.drainTimeoutSeconds }}
            {{- if .Values.insecure }}
            - --insecure
            {{- else }}
            - --tls-cert=/etc/opwell/tls/tls.crt
            - --tls-key=/etc/opwell/tls/tls.key
            {{- if .Values.tls.tokenSecret }}
            - --token-file=/etc/opwell/token/token
            {{- else }}
            - --tls-client-ca=/etc/opwell/tls/ca.crt
            {{- end }}
            {{- end }}
            {{- range .Values.flags }}
            - {{ quote . }}
            {{- end }}
          ports:
            - { name: grpc, containerPort: {{ .Values.port }} }
            - { name: metrics, containerPort: {{ .Values.metricsPort }} }
          {{- with .Values.env }}
          env:
            {{- range $name, $value := . }}
            - { name: {{ quote $name }}, value: {{ quote $value }} }
            {{- end }}
          {{- end }}
          {{- $gpus := dict }}
          {{- with int .Values.gpu.count }}
          {{- $gpus = dict "limits" (dict $.Values.gpu.resource .) }}
          {{- end }}
          resources: {{ toJson (mergeOverwrite $gpus .Values.resources) }}
          startupProbe:
            exec: { command: [opwell, health] }
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            exec: { command: [opwell, health] }
            periodSeconds: 3
            timeoutSeconds: 5
          livenessProbe:
            exec: { command: [opwell, health, --live] }
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: socket, mountPath: /run/opwell }
            # The GPU runtimes compile and cache kernels there.
            - { name: tmp, mountPath: /tmp }
            {{- if not .Values.insecure }}
            - { name: tls, mountPath: /etc/opwell/tls, readOnly: true }
            {{- end }}
            {{- if .Values.tls.tokenSecret }}
            - { name: token, mountPath: /etc/opwell/token, readOnly: true }
            {{- end }}
      volumes:
        - { name: socket, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        {{- if not .Values.insecure }}
        - name: tls
          secret: { secretName: {{ required "set tls.secret, or insecure=true" .Values.tls.secret | quote }}, defaultMode: 0440 }
        {{- end }}
        {{- if .Values.tls.tokenSecret }}
        - name: token
          secret: { secretName: {{ quote .Values.tls.tokenSecret }}, defaultMode: 0440 }
        {{- end }}
