{{- range $key, $own := .Values.pools }}
{{- $pool := mergeOverwrite (deepCopy $.Values.poolDefaults) (deepCopy $own) }}
{{- $name := include "shaderfarm.name" (list $ (print "agent-" $key)) }}
{{- $labels := printf "%s\nshaderfarm/pool: %q" (include "shaderfarm.labels" (list $ "agent")) $key }}
{{- $resources := deepCopy $pool.resources }}
{{- range $resource, $amount := dict "cpu" $pool.jobs "memory" (printf "%dMi" (mul 512 $pool.jobs)) }}
  {{- /* A limit alone is the request too. */}}
  {{- if not (dig "limits" $resource "" $resources) }}
    {{- $resources = merge $resources (dict "requests" (dict $resource $amount)) }}
  {{- end }}
{{- end }}
{{- with $pool.gpu }}
  {{- $resources = merge $resources (dict "limits" (dict . 1)) }}
  {{- $_ := set $pool "tolerations" (append $pool.tolerations (dict "key" . "operator" "Exists" "effect" "NoSchedule")) }}
{{- end }}
---
# Not a Deployment: an agent's volume must outlive a case that takes the node down.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ int $pool.replicas }}
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "shaderfarm.pod" (list $ $pool) | nindent 6 }}
      {{- with $pool.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      containers:
        - name: agent
          image: {{ $pool.image | default (include "shaderfarm.image" $) | quote }}
          {{- include "shaderfarm.container" $ | nindent 10 }}
          args:
            - agent
            - --coordinator=https://{{ include "shaderfarm.coordinator" $ }}:{{ $.Values.coordinator.service.port }}
            - --token-file=/etc/shaderfarm/agent.token
            - --jobs={{ $pool.jobs }}
            {{- with $pool.device }}
            - {{ print "--device=" . | quote }}
            {{- end }}
            {{- range $pool.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - { name: SHADERFARM_STATE, value: /var/lib/shaderfarm/agent }
            - { name: HOME, value: /tmp }
            {{- range $variable, $value := $pool.env }}
            - { name: {{ quote $variable }}, value: {{ quote $value }} }
            {{- end }}
          resources: {{ toJson $resources }}
      volumes:
        - name: secrets
          secret:
            secretName: {{ include "shaderfarm.secret" $ | quote }}
            defaultMode: 288 # 0440
            # Neither the key nor the other roles' tokens.
            items: [{ key: agent.token, path: agent.token }]
        - { name: tmp, emptyDir: {} }
  {{- include "shaderfarm.claim" $pool | nindent 2 }}
{{- end }}
