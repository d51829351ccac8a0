# One broker, with TLS and access keys. Run make-secrets.sh first. See docs/deploy.md.
name: escrow

services:
  broker:
    image: ${ESCROW_IMAGE:-escrow}
    command:
      - --access-file=/etc/escrow/access.toml
      - --tls-cert=/etc/escrow/tls.crt
      - --tls-key=/etc/escrow/tls.key
      - --metrics-listen=0.0.0.0:9464
      - --client-address=${ESCROW_CLIENT_ADDRESS:-broker:8081}
    # For `docker compose exec broker escrowctl`, and for the health check.
    environment:
      ESCROW_ACCESS_KEY: ops
      ESCROW_SECRET_FILE: /etc/escrow/ops.secret
      ESCROW_TLS_CA: /etc/escrow/ca.crt
    ports:
      - ${ESCROW_PUBLISH_ON:-127.0.0.1}:8081:8081
    volumes:
      - data:/var/lib/escrow
      - type: bind
        source: ./secrets/broker
        target: /etc/escrow
        read_only: true
        bind: { create_host_path: false, selinux: z }
    healthcheck:
      test: [CMD, escrowctl, topic, list]
      interval: 10s
      timeout: 15s
      start_period: 5m
    # With unless-stopped, Docker would take a SIGHUP for a stop, and not start it after a reboot.
    restart: always
    stop_grace_period: 30s
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]

volumes:
  data:
