# Three brokers and three members of etcd. Run make-secrets.sh first. See docs/deploy.md.
name: escrow-cluster

x-confined: &confined
  # With unless-stopped, Docker would take a SIGHUP for a stop, and not start it after a reboot.
  restart: always
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

x-broker: &broker
  <<: *confined
  image: ${ESCROW_IMAGE:-escrow}
  environment:
    ESCROW_ACCESS_FILE: /etc/escrow/access.toml
    ESCROW_TLS_CERT: /etc/escrow/tls.crt
    ESCROW_TLS_KEY: /etc/escrow/tls.key
    ESCROW_METRICS_LISTEN: 0.0.0.0:9464
    ESCROW_CLUSTER_SECRET_FILE: /etc/escrow/cluster.secret
    ESCROW_ETCD: etcd-1:2379,etcd-2:2379,etcd-3:2379
    ESCROW_ETCD_CA: /etc/escrow/etcd-ca.crt
    ESCROW_ETCD_CERT: /etc/escrow/etcd-client.crt
    ESCROW_ETCD_KEY: /etc/escrow/etcd-client.key
    # For `docker compose exec broker-1 escrowctl`, and for the health check.
    ESCROW_ACCESS_KEY: ops
    ESCROW_SECRET_FILE: /etc/escrow/ops.secret
    ESCROW_TLS_CA: /etc/escrow/ca.crt
  healthcheck:
    test: [CMD, escrowctl, topic, list]
    interval: 10s
    timeout: 15s
    start_period: 5m
  networks: [default, etcd]
  depends_on: [etcd-1, etcd-2, etcd-3]

x-broker-secrets: &broker-secrets
  type: bind
  source: ./secrets/broker
  target: /etc/escrow
  read_only: true
  bind: { create_host_path: false, selinux: z }

# Only the brokers reach etcd, and it takes only clients with a certificate of its own authority.
x-etcd: &etcd
  <<: *confined
  image: quay.io/coreos/etcd:v3.5.21
  entrypoint: [/usr/local/bin/etcd]
  environment:
    ETCD_DATA_DIR: /var/lib/etcd/data
    ETCD_INITIAL_CLUSTER: etcd-1=https://etcd-1:2380,etcd-2=https://etcd-2:2380,etcd-3=https://etcd-3:2380
    ETCD_AUTO_COMPACTION_RETENTION: 1h
    ETCD_LISTEN_CLIENT_URLS: https://0.0.0.0:2379
    ETCD_CLIENT_CERT_AUTH: "true"
    ETCD_TRUSTED_CA_FILE: /etc/etcd/ca.crt
    ETCD_CERT_FILE: /etc/etcd/member.crt
    ETCD_KEY_FILE: /etc/etcd/member.key
    ETCD_LISTEN_PEER_URLS: https://0.0.0.0:2380
    ETCD_PEER_CLIENT_CERT_AUTH: "true"
    ETCD_PEER_TRUSTED_CA_FILE: /etc/etcd/ca.crt
    ETCD_PEER_CERT_FILE: /etc/etcd/member.crt
    ETCD_PEER_KEY_FILE: /etc/etcd/member.key
  networks: [etcd]

x-etcd-secrets: &etcd-secrets
  type: bind
  source: ./secrets/etcd
  target: /etc/etcd
  read_only: true
  bind: { create_host_path: false, selinux: z }

services:
  broker-1:
    <<: *broker
    command:
      - --node=broker-1
      - --advertise=broker-1:8081
      - --client-address=${ESCROW_CLIENT_ADDRESS_1:-broker-1:8081}
    ports: ["${ESCROW_PUBLISH_ON:-127.0.0.1}:8081:8081"]
    volumes: [broker-1:/var/lib/escrow, *broker-secrets]
  broker-2:
    <<: *broker
    command:
      - --node=broker-2
      - --advertise=broker-2:8081
      - --client-address=${ESCROW_CLIENT_ADDRESS_2:-broker-2:8081}
    ports: ["${ESCROW_PUBLISH_ON:-127.0.0.1}:8082:8081"]
    volumes: [broker-2:/var/lib/escrow, *broker-secrets]
  broker-3:
    <<: *broker
    command:
      - --node=broker-3
      - --advertise=broker-3:8081
      - --client-address=${ESCROW_CLIENT_ADDRESS_3:-broker-3:8081}
    ports: ["${ESCROW_PUBLISH_ON:-127.0.0.1}:8083:8081"]
    volumes: [broker-3:/var/lib/escrow, *broker-secrets]
  # Founds the cluster and ends. It founds nothing unless all three answer and none has been a member.
  init:
    <<: *confined
    restart: "no"
    image: ${ESCROW_IMAGE:-escrow}
    entrypoint: [escrowctl]
    command: [cluster, init, --yes, --wait=10m]
    environment:
      ESCROW_BROKER: broker-1:8081,broker-2:8081,broker-3:8081
      ESCROW_ACCESS_KEY: ops
      ESCROW_SECRET_FILE: /etc/escrow/ops.secret
      ESCROW_TLS_CA: /etc/escrow/ca.crt
    volumes: [*broker-secrets]
    depends_on: [broker-1, broker-2, broker-3]
  etcd-1:
    <<: *etcd
    command:
      - --name=etcd-1
      - --advertise-client-urls=https://etcd-1:2379
      - --initial-advertise-peer-urls=https://etcd-1:2380
    volumes: [etcd-1:/var/lib/etcd, *etcd-secrets]
  etcd-2:
    <<: *etcd
    command:
      - --name=etcd-2
      - --advertise-client-urls=https://etcd-2:2379
      - --initial-advertise-peer-urls=https://etcd-2:2380
    volumes: [etcd-2:/var/lib/etcd, *etcd-secrets]
  etcd-3:
    <<: *etcd
    command:
      - --name=etcd-3
      - --advertise-client-urls=https://etcd-3:2379
      - --initial-advertise-peer-urls=https://etcd-3:2380
    volumes: [etcd-3:/var/lib/etcd, *etcd-secrets]

networks:
  etcd: { internal: true }

volumes:
  broker-1:
  broker-2:
  broker-3:
  etcd-1:
  etcd-2:
  etcd-3:
