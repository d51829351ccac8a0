{{- if .Values.podMonitor.enabled -}}
{{- $name := include "escrow.name" . -}}
{{- if or .Values.access.existingSecret (not .Values.access.keys.prometheus) -}}
{{- fail "podMonitor needs the key `prometheus` in access.keys; with keys of your own, write the PodMonitor too" -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "escrow.metadata" (list . "broker" $name) | nindent 2 }}
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels: {{- include "escrow.selector" (list . "broker") | nindent 6 }}
  # The alert rules expect the job `escrow`.
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: metrics
      scheme: https
      tlsConfig:
        serverName: {{ $name }}.{{ .Release.Namespace }}.svc
        ca:
          secret: { name: {{ include "escrow.secretName" (list . "tls") | quote }}, key: ca.crt }
      basicAuth:
        username: { name: {{ $name }}-key-prometheus, key: access-key }
        password: { name: {{ $name }}-key-prometheus, key: secret }
{{- end }}
