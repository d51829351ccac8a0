{{- $name := include "escrow.name" . -}}
{{- $broker := list . "broker" -}}
{{- $clustered := .Values.cluster.enabled -}}
{{- $mode := ternary "cluster" "single" $clustered -}}
{{- $hasEtcdSecret := and $clustered (or (include "escrow.runsEtcd" .) .Values.etcd.existingSecret) -}}

{{- /* A rolling update cannot turn a single broker into a node. The mode is in the selector too, so
Kubernetes refuses the change where Helm cannot look. */ -}}
{{- $running := lookup "apps/v1" "StatefulSet" .Release.Namespace $name -}}
{{- if ne $mode (dig "spec" "selector" "matchLabels" "escrow/mode" $mode $running) -}}
{{- fail "an upgrade cannot change cluster.enabled; see docs/deploy.md#from-one-broker-to-a-cluster" -}}
{{- end -}}

apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "escrow.metadata" (append $broker $name) | nindent 2 }}
spec:
  serviceName: {{ $name }}-nodes
  replicas: {{ ternary .Values.cluster.nodes 1 $clustered }}
  # No node is ready until a second one is up.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "escrow.selector" $broker | nindent 6 }}
      escrow/mode: {{ $mode }}
  template:
    metadata:
      labels:
        {{- include "escrow.selector" $broker | nindent 8 }}
        escrow/mode: {{ $mode }}
      annotations:
        # Restarts the brokers when the keys or the certificate's names change.
        checksum/access: {{ list .Values.access .Values.tls | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "escrow.podSpec" $broker | nindent 6 }}
      containers:
        - name: broker
          {{- $repository := required "set image.repository to where you have pushed the image; see docs/deploy.md#kubernetes" .Values.image.repository }}
          image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{- include "escrow.flags" . | trim | nindent 12 }}
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            # For `kubectl exec POD -- escrowctl`.
            - { name: ESCROW_ACCESS_KEY, value: {{ quote .Values.access.operatorKey }} }
            - { name: ESCROW_SECRET_FILE, value: {{ printf "/etc/escrow/access/%s.secret" .Values.access.operatorKey | quote }} }
            - { name: ESCROW_TLS_CA, value: /etc/escrow/tls/ca.crt }
            - { name: ESCROW_TLS_SERVER_NAME, value: {{ $name }}.{{ .Release.Namespace }}.svc }
          ports:
            - { name: broker, containerPort: 8081 }
            - { name: metrics, containerPort: 9464 }
          # This passes during recovery and without a leader, so it needs no startup probe.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 15
            periodSeconds: 20
          # Rolling updates and drains wait for this. Nodes find each other and catch up without it.
          readinessProbe:
            httpGet: { path: /readyz/in-sync, port: metrics }
            timeoutSeconds: 5
            periodSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext: {{- include "escrow.containerSecurity" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: data, mountPath: /var/lib/escrow }
            - { name: access, mountPath: /etc/escrow/access, readOnly: true }
            - { name: tls, mountPath: /etc/escrow/tls, readOnly: true }
            {{- if $clustered }}
            - { name: cluster, mountPath: /etc/escrow/cluster, readOnly: true }
            {{- end }}
            {{- if $hasEtcdSecret }}
            - { name: etcd, mountPath: /etc/escrow/etcd, readOnly: true }
            {{- end }}
      volumes:
        - name: access
          secret:
            secretName: {{ include "escrow.secretName" (list . "access") | quote }}
            defaultMode: 288 # 0440
        - name: tls
          secret:
            secretName: {{ include "escrow.secretName" (list . "tls") | quote }}
            defaultMode: 288
            {{- if not .Values.tls.existingSecret }}
            items:
              - { key: tls.crt, path: tls.crt }
              - { key: tls.key, path: tls.key }
              - { key: ca.crt, path: ca.crt }
            {{- end }}
        {{- if $clustered }}
        - name: cluster
          secret:
            secretName: {{ include "escrow.secretName" (list . "cluster") | quote }}
            defaultMode: 288
        {{- end }}
        {{- if $hasEtcdSecret }}
        - name: etcd
          secret:
            secretName: {{ include "escrow.secretName" (list . "etcd") | quote }}
            defaultMode: 288
            {{- if include "escrow.runsEtcd" . }}
            items:
              - { key: ca.crt, path: ca.crt }
              - { key: client.crt, path: client.crt }
              - { key: client.key, path: client.key }
            {{- end }}
        {{- end }}
  volumeClaimTemplates:
    - {{ include "escrow.claim" .Values.persistence | indent 6 | trim }}
---
# For clients.
apiVersion: v1
kind: Service
metadata:
  {{- include "escrow.metadata" (append $broker $name) | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "escrow.selector" $broker | nindent 4 }}
  ports:
    - { name: broker, port: 8081, targetPort: broker }
---
# Gives each node a name, by which the others find it before it is ready.
apiVersion: v1
kind: Service
metadata: {{- include "escrow.metadata" (append $broker (printf "%s-nodes" $name)) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "escrow.selector" $broker | nindent 4 }}
  ports:
    - { name: broker, port: 8081, targetPort: broker }
    - { name: metrics, port: 9464, targetPort: metrics }
{{- if $clustered }}
---
{{ include "escrow.disruptionBudget" (append $broker $name) }}
{{- end }}
