{{- if not .Values.existingSecret }}
{{- $name := include "shaderfarm.secret" . }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "shaderfarm.labels" (list . "coordinator") | nindent 4 }}
data:
{{- with lookup "v1" "Secret" .Release.Namespace $name }}
  {{- toYaml .data | nindent 2 }}
{{- else }}
  {{- $host := include "shaderfarm.coordinator" . }}
  {{- $made := genSelfSignedCert $host nil (list $host (printf "%s.%s.svc" $host .Release.Namespace) "localhost") 3650 }}
  {{- /* A token ends in the hash of the certificate's DER, so it is all that a client needs. */}}
  {{- $pin := regexReplaceAll "-----[A-Z ]+-----|\\s" $made.Cert "" | b64dec | sha256sum }}
  tls.crt: {{ b64enc $made.Cert }}
  tls.key: {{ b64enc $made.Key }}
  {{- range list "agent" "viewer" "operator" }}
  {{ . }}.token: {{ printf "%s.%s" (randAlphaNum 48) $pin | b64enc }}
  {{- end }}
{{- end }}
{{- end }}
