{{- /* Makes each secret that the values do not name. An upgrade reads back what it made before. */ -}}
{{- $name := include "escrow.name" . -}}
{{- $namespace := .Release.Namespace -}}
{{- $broker := list . "broker" -}}
{{- $days := 3650 -}}
{{- $trusted := "" -}}

{{- if not .Values.tls.existingSecret }}
{{- $hosts := concat (list "localhost" $name (printf "%s.%s" $name $namespace)) .Values.tls.extraNames }}
{{- range list (printf "%s.svc" $namespace) (include "escrow.domain" .) }}
  {{- $hosts = concat $hosts (list (printf "%s.%s" $name .) (printf "*.%s-nodes.%s" $name .)) }}
{{- end }}
{{- $before := lookup "v1" "Secret" $namespace (printf "%s-tls" $name) }}
{{- $data := $before.data }}
{{- if ne (dig "metadata" "annotations" "escrow/hosts" "" $before) (join "," $hosts) }}
  {{- /* The authority stays when the names change, so clients need no new file. */}}
  {{- $authority := "" }}
  {{- if $data }}
    {{- $authority = buildCustomCert (index $data "ca.crt") (index $data "ca.key") }}
  {{- else }}
    {{- $authority = genCAWithKey "Escrow authority for brokers" (mul 2 $days | int) (genPrivateKey "ecdsa") }}
  {{- end }}
  {{- /* Clients do not look for an IP address among a certificate's host names. */}}
  {{- $addresses := list "127.0.0.1" }}
  {{- $names := list }}
  {{- range $hosts }}
    {{- if regexMatch "^[0-9.]+$|:" . }}
      {{- $addresses = append $addresses . }}
    {{- else }}
      {{- $names = append $names . }}
    {{- end }}
  {{- end }}
  {{- $issued := genSignedCertWithKey "Escrow broker" $addresses $names $days $authority (genPrivateKey "ecdsa") }}
  {{- $data = dict "ca.crt" (b64enc $authority.Cert) "ca.key" (b64enc $authority.Key) "tls.crt" (b64enc $issued.Cert) "tls.key" (b64enc $issued.Key) }}
{{- end }}
{{- $trusted = index $data "ca.crt" }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "escrow.metadata" (append $broker (printf "%s-tls" $name)) | nindent 2 }}
  annotations: { escrow/hosts: {{ join "," $hosts | quote }} }
data: {{- toYaml $data | nindent 2 }}
{{- end }}

{{- if not .Values.access.existingSecret }}
{{- $before := (lookup "v1" "Secret" $namespace (printf "%s-access" $name)).data | default dict }}
{{- $data := dict }}
{{- $toml := "" }}
{{- range $key, $rights := .Values.access.keys }}
{{- if $rights }}
{{- $file := printf "%s.secret" $key }}
{{- $secret := get $before $file | b64dec | default (randAlphaNum 40) }}
{{- $_ := set $data $file (b64enc $secret) }}
{{- $toml = printf "%s[keys.%s]\nsecret = %q\n%s\n\n" $toml $key $secret (trim $rights) }}
---
# All that one service needs to connect.
apiVersion: v1
kind: Secret
metadata: {{- include "escrow.metadata" (append $broker (printf "%s-key-%s" $name $key)) | nindent 2 }}
data:
  access-key: {{ b64enc $key | quote }}
  secret: {{ b64enc $secret | quote }}
  {{- with $trusted }}
  ca.crt: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}
{{- $_ := set $data "access.toml" (required "access.keys needs at least one key" $toml | b64enc) }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "escrow.metadata" (append $broker (printf "%s-access" $name)) | nindent 2 }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}

{{- if and .Values.cluster.enabled (not .Values.cluster.existingSecret) }}
{{- $before := (lookup "v1" "Secret" $namespace (printf "%s-cluster" $name)).data }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "escrow.metadata" (append $broker (printf "%s-cluster" $name)) | nindent 2 }}
data: {{- $before | default (dict "cluster.secret" (randAlphaNum 40 | b64enc)) | toYaml | nindent 2 }}
{{- end }}

{{- if and (include "escrow.runsEtcd" .) (not .Values.etcd.existingSecret) }}
{{- $data := (lookup "v1" "Secret" $namespace (printf "%s-etcd" $name)).data }}
{{- if not $data }}
  {{- /* Without a wildcard, for which etcd would look its peers' addresses up in reverse. */}}
  {{- $hosts := concat (list "localhost") (splitList " " (include "escrow.etcdHosts" .)) }}
  {{- $authority := genCAWithKey "Escrow authority for etcd" $days (genPrivateKey "ecdsa") }}
  {{- $member := genSignedCertWithKey "etcd" (list "127.0.0.1") $hosts $days $authority (genPrivateKey "ecdsa") }}
  {{- $client := genSignedCertWithKey "Escrow broker" list list $days $authority (genPrivateKey "ecdsa") }}
  {{- $data = dict "ca.crt" (b64enc $authority.Cert) "member.crt" (b64enc $member.Cert) "member.key" (b64enc $member.Key) "client.crt" (b64enc $client.Cert) "client.key" (b64enc $client.Key) }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "escrow.metadata" (list . "etcd" (printf "%s-etcd" $name)) | nindent 2 }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
