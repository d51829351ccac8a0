{{/* The broker's flags, as a list. `settings` overrides the chart's own. */}}
{{- define "escrow.flags" -}}
{{- $flags := dict
  "listen" "0.0.0.0:8081"
  "client-address" (printf "%s.%s:8081" (include "escrow.name" .) (include "escrow.domain" .))
  "metrics-listen" "0.0.0.0:9464"
  "access-file" "/etc/escrow/access/access.toml"
  "tls-cert" "/etc/escrow/tls/tls.crt"
  "tls-key" "/etc/escrow/tls/tls.key" -}}

{{- if .Values.cluster.enabled -}}
  {{- $endpoints := .Values.etcd.endpoints -}}
  {{- if include "escrow.runsEtcd" . -}}
    {{- range splitList " " (include "escrow.etcdHosts" .) -}}
      {{- $endpoints = append $endpoints (printf "%s:2379" .) -}}
    {{- end -}}
  {{- end -}}
  {{- $flags = merge $flags (dict
    "cluster" (include "escrow.clusterName" .)
    "node" "$(POD_NAME)"
    "advertise" (printf "$(POD_NAME).%s-nodes.%s:8081" (include "escrow.name" .) (include "escrow.domain" .))
    "cluster-secret-file" "/etc/escrow/cluster/cluster.secret"
    "etcd" (join "," $endpoints)) -}}
  {{- if or (include "escrow.runsEtcd" .) .Values.etcd.existingSecret -}}
    {{- $flags = merge $flags (dict
      "etcd-ca" "/etc/escrow/etcd/ca.crt"
      "etcd-cert" "/etc/escrow/etcd/client.crt"
      "etcd-key" "/etc/escrow/etcd/client.key") -}}
  {{- end -}}
{{- end -}}

{{- range $flag, $value := .Values.settings -}}
  {{- if eq $flag "data-dir" -}}
    {{- fail "settings cannot have data-dir, since only /var/lib/escrow is on the volume" -}}
  {{- end -}}
  {{- /* Helm would print a million as 1e+06. */ -}}
  {{- $_ := set $flags $flag (ternary (int64 $value) $value (kindIs "float64" $value)) -}}
{{- end -}}

{{- range $flag, $value := $flags }}
- {{ printf "--%s=%v" $flag $value | quote }}
{{- end -}}
{{- end -}}
