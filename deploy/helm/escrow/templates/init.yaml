{{- /* Founds the cluster, unless a node does not answer or has belonged to one. It is no hook, since
`helm install --wait` runs those only after the nodes are ready, which they are not before this. */ -}}
{{- define "escrow.initPod" -}}
{{- $name := include "escrow.name" . -}}
{{- $init := list . "init" -}}
{{- $key := .Values.access.operatorKey -}}
{{- if not (or .Values.access.existingSecret (get .Values.access.keys $key)) -}}
{{- fail (printf "access.operatorKey is %s, which access.keys does not have" $key) -}}
{{- end -}}
{{- $nodes := list -}}
{{- range until (int .Values.cluster.nodes) -}}
{{- $nodes = append $nodes (printf "%s-%d.%s-nodes.%s:8081" $name . $name (include "escrow.domain" $)) -}}
{{- end -}}
metadata:
  labels: {{- include "escrow.selector" $init | nindent 4 }}
  annotations: {{ toJson .Values.podAnnotations }}
spec:
  {{- include "escrow.podSpec" $init | nindent 2 }}
  restartPolicy: OnFailure
  containers:
    - name: init
      image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command: [escrowctl]
      args: [cluster, init, --yes, --wait=1h]
      env:
        - { name: ESCROW_BROKER, value: {{ join "," $nodes | quote }} }
        - { name: ESCROW_ACCESS_KEY, value: {{ quote $key }} }
        - { name: ESCROW_SECRET_FILE, value: /etc/escrow/access/secret }
        - { name: ESCROW_TLS_CA, value: /etc/escrow/tls/ca.crt }
        - { name: ESCROW_TLS_SERVER_NAME, value: {{ $name }}.{{ .Release.Namespace }}.svc }
      resources:
        requests: { cpu: 10m, memory: 32Mi }
      securityContext: {{- include "escrow.containerSecurity" . | nindent 8 }}
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - { name: access, mountPath: /etc/escrow/access, readOnly: true }
        - { name: tls, mountPath: /etc/escrow/tls, readOnly: true }
  volumes:
    - name: access
      secret:
        secretName: {{ include "escrow.secretName" (list . "access") | quote }}
        defaultMode: 288 # 0440
        items: [{ key: {{ printf "%s.secret" $key | quote }}, path: secret }]
    - name: tls
      secret:
        secretName: {{ include "escrow.secretName" (list . "tls") | quote }}
        defaultMode: 288
        items: [{ key: ca.crt, path: ca.crt }]
{{- end -}}

{{- if .Values.cluster.enabled -}}
{{- $pod := include "escrow.initPod" . -}}
{{- /* A Job's pod cannot be changed, so another pod takes another name. */ -}}
{{- $name := printf "%s-init-%s" (include "escrow.name" .) (sha256sum $pod | trunc 8) -}}
apiVersion: batch/v1
kind: Job
metadata: {{- include "escrow.metadata" (list . "init" $name) | nindent 2 }}
spec:
  template: {{- $pod | nindent 4 }}
{{- end }}
