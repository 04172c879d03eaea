{{- $name := include "shaderfarm.coordinator" . }}
{{- $labels := include "shaderfarm.labels" (list . "coordinator") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  type: {{ .Values.coordinator.service.type }}
  selector: {{- $labels | nindent 4 }}
  ports:
    - { name: https, port: {{ .Values.coordinator.service.port }}, targetPort: https }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  # A store has one process.
  replicas: 1
  serviceName: {{ $name }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "shaderfarm.pod" (list . .Values.coordinator) | nindent 6 }}
      containers:
        - name: coordinator
          image: {{ include "shaderfarm.image" . | quote }}
          {{- include "shaderfarm.container" . | nindent 10 }}
          args: [coordinator, --listen, "0.0.0.0:7878", --secrets, /etc/shaderfarm]
          env:
            # Commands under `kubectl exec` find the store by this too.
            - { name: SHADERFARM_STORE, value: /var/lib/shaderfarm/store }
          ports:
            - { name: https, containerPort: 7878 }
          resources: {{ toJson .Values.coordinator.resources }}
          # A large store takes a while to open after a crash.
          startupProbe:
            httpGet: { scheme: HTTPS, port: https, path: /healthz }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { scheme: HTTPS, port: https, path: /healthz }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { scheme: HTTPS, port: https, path: /readyz }
            timeoutSeconds: 5
      volumes:
        - name: secrets
          secret: { secretName: {{ include "shaderfarm.secret" . | quote }}, defaultMode: 288 } # 0440
        - { name: tmp, emptyDir: {} }
  {{- include "shaderfarm.claim" .Values.coordinator | nindent 2 }}
