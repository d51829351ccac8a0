{{- define "escrow.name" -}}
{{- $name := ternary .Release.Name (printf "%s-escrow" .Release.Name) (contains "escrow" .Release.Name) -}}
{{- if not (regexMatch "^[a-z][a-z0-9-]{0,46}$" $name) -}}
{{- fail (printf "%s cannot name a Service and its pods; give the release a name of up to 40 letters, digits and '-' that begins with a letter" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- define "escrow.domain" -}}
{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{/* Differs between releases, since they may share an etcd. */}}
{{- define "escrow.clusterName" -}}
{{- $name := printf "%s.%s" .Release.Namespace (include "escrow.name" .) -}}
{{- ternary $name (printf "%s.%s" (trunc 55 $name) (sha256sum $name | trunc 8)) (le (len $name) 64) -}}
{{- end -}}

{{/* Empty unless the chart runs etcd. */}}
{{- define "escrow.runsEtcd" -}}
{{- if and .Values.cluster.enabled (not .Values.etcd.endpoints) }}yes{{ end -}}
{{- end -}}

{{/* The host names of the chart's own etcd, with spaces between. */}}
{{- define "escrow.etcdHosts" -}}
{{- $name := printf "%s-etcd" (include "escrow.name" .) -}}
{{- range $i := until 3 }}{{ if $i }} {{ end }}{{ $name }}-{{ $i }}.{{ $name }}.{{ include "escrow.domain" $ }}{{ end -}}
{{- end -}}

{{/* (list $ PART): the Secret that holds `access`, `tls`, `cluster` or `etcd`. */}}
{{- define "escrow.secretName" -}}
{{- $root := first . -}}
{{- (index $root.Values (last .)).existingSecret | default (printf "%s-%s" (include "escrow.name" $root) (last .)) -}}
{{- end -}}

{{/* (list $ COMPONENT) */}}
{{- define "escrow.selector" -}}
app.kubernetes.io/name: escrow
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* (list $ COMPONENT NAME) */}}
{{- define "escrow.metadata" -}}
{{- $root := first . -}}
name: {{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "escrow.selector" (initial .) | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end -}}
