{{- if include "escrow.runsEtcd" . -}}
{{- $name := printf "%s-etcd" (include "escrow.name" .) -}}
{{- $etcd := list . "etcd" -}}
{{- $self := printf "$(POD_NAME).%s.%s" $name (include "escrow.domain" .) -}}
{{- $members := list -}}
{{- range splitList " " (include "escrow.etcdHosts" .) -}}
  {{- $members = append $members (printf "%s=https://%s:2380" (splitList "." . | first) .) -}}
{{- end -}}

apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "escrow.metadata" (append $etcd $name) | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "escrow.selector" $etcd | nindent 6 }}
  template:
    metadata:
      labels: {{- include "escrow.selector" $etcd | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "escrow.podSpec" $etcd | nindent 6 }}
      containers:
        - name: etcd
          image: {{ quote .Values.etcd.image }}
          command: [/usr/local/bin/etcd]
          args:
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --initial-cluster={{ join "," $members }}
            - --auto-compaction-retention=1h
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --listen-client-urls=https://0.0.0.0:2379
            - --advertise-client-urls=https://{{ $self }}:2379
            - --client-cert-auth
            - --trusted-ca-file=/etc/etcd/ca.crt
            - --cert-file=/etc/etcd/member.crt
            - --key-file=/etc/etcd/member.key
            - --listen-peer-urls=https://0.0.0.0:2380
            - --initial-advertise-peer-urls=https://{{ $self }}:2380
            - --peer-client-cert-auth
            - --peer-trusted-ca-file=/etc/etcd/ca.crt
            - --peer-cert-file=/etc/etcd/member.crt
            - --peer-key-file=/etc/etcd/member.key
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
          ports:
            - { name: client, containerPort: 2379 }
            - { name: peer, containerPort: 2380 }
            - { name: metrics, containerPort: 2381 }
          readinessProbe:
            httpGet: { path: /health, port: metrics }
            timeoutSeconds: 5
          resources: {{ toJson .Values.etcd.resources }}
          securityContext: {{- include "escrow.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - { name: data, mountPath: /var/lib/etcd }
            - { name: tls, mountPath: /etc/etcd, readOnly: true }
      volumes:
        - name: tls
          secret:
            secretName: {{ include "escrow.secretName" $etcd | quote }}
            defaultMode: 288 # 0440
            items:
              - { key: ca.crt, path: ca.crt }
              - { key: member.crt, path: member.crt }
              - { key: member.key, path: member.key }
  volumeClaimTemplates:
    - {{ include "escrow.claim" .Values.etcd.persistence | indent 6 | trim }}
---
apiVersion: v1
kind: Service
metadata: {{- include "escrow.metadata" (append $etcd $name) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "escrow.selector" $etcd | nindent 4 }}
  ports:
    - { name: client, port: 2379 }
    - { name: peer, port: 2380 }
---
{{ include "escrow.disruptionBudget" (append $etcd $name) }}
{{- end }}
