{{- $name := include "fieldmill.name" . }}
{{- with .Values.autoscaling }}
{{- if eq .kind "keda" }}
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: {{ $name }}
spec:
  secretTargetRef:
    - {parameter: token, name: {{ $.Values.existingSecret | quote }}, key: FIELDMILL_SERVER__TOKEN}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}-worker
spec:
  scaleTargetRef: {name: {{ $name }}-worker}
  minReplicaCount: {{ .minReplicas }}
  maxReplicaCount: {{ .maxReplicas }}
  pollingInterval: 15
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # In steps, so that a provider's limit shows before pods are added for nothing.
        scaleUp:
          policies:
            - {type: Percent, value: 100, periodSeconds: 60}
  triggers:
    - type: metrics-api
      metricType: AverageValue
      authenticationRef: {name: {{ $name }}}
      metadata:
        url: http://{{ $name }}-api.{{ $.Release.Namespace }}.svc:8080/v1/load
        valueLocation: desiredWorkers
        targetValue: "1"
        authMode: bearer
{{- else if eq .kind "hpa" }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $name }}-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-worker}
  minReplicas: {{ max 1 .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .targetCpuPercent }}}
{{- end }}
{{- end }}
