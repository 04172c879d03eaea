{{/* Takes the root and a suffix. A pod's revision label adds 11 characters to its StatefulSet's name, and holds 63. */}}
{{- define "shaderfarm.name" -}}
{{- $name := printf "%s-%s" (first .).Release.Name (last .) -}}
{{- if gt (len $name) 52 -}}
{{- fail (printf "%s is longer than 52 characters; shorten the name of the release or of the pool" $name) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "shaderfarm.coordinator" -}}
{{ include "shaderfarm.name" (list . "coordinator") }}
{{- end }}

{{- define "shaderfarm.secret" -}}
{{ .Values.existingSecret | default (include "shaderfarm.name" (list . "secrets")) }}
{{- end }}

{{- define "shaderfarm.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* Takes the root and a component. */}}
{{- define "shaderfarm.labels" -}}
app.kubernetes.io/name: shaderfarm
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* What all pods share. Takes the root and the pod's values. */}}
{{- define "shaderfarm.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
terminationGracePeriodSeconds: 30
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  # Or else every start would open the store's owner-only files to the group.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
  supplementalGroups: {{ (last .).supplementalGroups | default list | toJson }}
nodeSelector: {{ (last .).nodeSelector | toJson }}
tolerations: {{ (last .).tolerations | toJson }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "shaderfarm.container" -}}
command: [shaderfarm]
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
volumeMounts:
  - { name: data, mountPath: /var/lib/shaderfarm }
  - { name: secrets, mountPath: /etc/shaderfarm, readOnly: true }
  - { name: tmp, mountPath: /tmp }
{{- end }}

{{/* Takes the pod's values. */}}
{{- define "shaderfarm.claim" -}}
volumeClaimTemplates:
  - metadata: { name: data }
    spec:
      accessModes: [ReadWriteOnce]
      resources:
        requests: { storage: {{ quote .storage }} }
      {{- with .storageClass }}
      storageClassName: {{ quote . }}
      {{- end }}
{{- end }}
