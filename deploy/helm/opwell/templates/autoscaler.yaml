{{- if .Values.autoscaling.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "opwell.labels" . | nindent 4 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ .Release.Name }} }
  minReplicas: {{ .Values.autoscaling.minReplicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric: { name: mean_queue_seconds }
        target: { type: AverageValue, averageValue: {{ quote .Values.autoscaling.queueTime }} }
    - type: Pods
      pods:
        metric: { name: unserved_share }
        target: { type: AverageValue, averageValue: {{ quote .Values.autoscaling.unservedShare }} }
{{- end }}
