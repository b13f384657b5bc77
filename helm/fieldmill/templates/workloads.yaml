{{- range $role, $own := dict "worker" .Values.worker "api" .Values.api }}
{{- $isWorker := eq $role "worker" }}
{{- $name := printf "%s-%s" (include "fieldmill.name" $) $role }}
{{- $labels := printf "%s\napp.kubernetes.io/component: %s" (include "fieldmill.selector" $) $role }}
{{- $port := ternary 9464 8080 $isWorker }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  {{- if or (not $isWorker) (eq $.Values.autoscaling.kind "none") }}
  replicas: {{ $own.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        checksum/settings: {{ $.Values.settings | sha256sum }}
    spec:
      terminationGracePeriodSeconds: {{ $.Values.terminationGracePeriodSeconds }}
      serviceAccountName: {{ $.Values.serviceAccountName | default "default" }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      nodeSelector: {{ toJson $own.nodeSelector }}
      tolerations: {{ toJson $own.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ $role }}
          image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
          args: [{{ ternary "worker" "serve" $isWorker }}]
          ports:
            - {name: http, containerPort: {{ $port }}}
          envFrom:
            - secretRef: {name: {{ $.Values.existingSecret | quote }}}
          env:
            - {name: FIELDMILL_CONFIG, value: "/etc/fieldmill/settings.toml"}
            - {name: FIELDMILL_DATA__DIR, value: "/tmp/fieldmill"}
            - {name: FIELDMILL_{{ ternary "WORKER" "SERVER" $isWorker }}__LISTEN, value: "0.0.0.0:{{ $port }}"}
            - {name: FIELDMILL_WORKER__CONCURRENCY, value: "{{ int $.Values.worker.concurrency }}"}
            {{- range $variable, $value := $.Values.env }}
            - {name: {{ $variable }}, value: {{ $value | quote }}}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources: {{ toJson $own.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/fieldmill, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: {{ include "fieldmill.name" $ }}}
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: http, port: {{ $port }}, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 25%
  selector:
    matchLabels: {{- $labels | nindent 6 }}
{{- end }}
