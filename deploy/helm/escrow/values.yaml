# See docs/deploy.md. Every connection has TLS, and every call needs a key.

image:
  # Where you have pushed the image that deploy/Containerfile builds. Required.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

cluster:
  # false runs a single broker without etcd. To change this later, see docs/deploy.md.
  enabled: true
  nodes: 3
  # A Secret with cluster.secret. Default: the chart makes one.
  existingSecret: ""

access:
  # Each key's rights, as in an access file. The chart makes its secret, and puts it into the Secret
  # NAME-key-KEY for your service to mount. null removes a key.
  keys:
    ops: |
      administer = { topics = ["*"], groups = ["*"] }
      producer_group = "ops"
      produce = ["*"]
      consume = { topics = ["*"], groups = ["*"] }
    prometheus: |
      monitor = { topics = ["*"], groups = ["*"] }
  # The key that escrowctl uses inside a broker's pod, and to found the cluster. For that it has to
  # administer everything.
  operatorKey: ops
  # In place of `keys`, a Secret with access.toml and, for the operator's key, KEY.secret.
  existingSecret: ""

tls:
  # Further host names or IP addresses by which clients reach the broker, such as a load balancer's.
  extraNames: []
  # A Secret with tls.crt, tls.key and ca.crt, as cert-manager writes it. Default: the chart makes one.
  existingSecret: ""

# Flags of escrow-broker, without their dashes, such as `retention: 7d`.
settings: {}

persistence:
  size: 20Gi
  # Default: the default class.
  storageClass: ""

resources:
  requests: { cpu: 500m, memory: 512Mi }

service:
  type: ClusterIP
  annotations: {}

# For the Prometheus Operator. It scrapes with the key `prometheus`.
podMonitor:
  enabled: false
  labels: {}

etcd:
  # HOST:PORT of each member of your own etcd. Default: the chart runs three members.
  endpoints: []
  # A Secret with ca.crt, client.crt and client.key, and for the chart's own etcd also member.crt and
  # member.key. Default: the chart makes one for its own etcd.
  existingSecret: ""
  image: quay.io/coreos/etcd:v3.5.21
  persistence:
    size: 2Gi
    storageClass: ""
  resources:
    requests: { cpu: 100m, memory: 128Mi }

# Keeps two brokers, or two members of etcd, off one machine. Turn it off to try the chart on one.
onePerMachine: true
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
# Where the platform assigns users, as OpenShift does, set the first three to null.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  runAsNonRoot: true
  seccompProfile: { type: RuntimeDefault }
clusterDomain: cluster.local
