# Alert rules for Prometheus. They expect the scrape job to be named "escrow", and to scrape one cluster.
# The job for outbox relays, if there are any, is "escrow-relay".
# Each has an entry of the same name in runbook.md.
groups:
  - name: escrow
    rules:
      - alert: EscrowNotServing
        expr: up{job="escrow"} == 0 or escrow_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The broker is down, or has not finished recovering
          runbook: runbook.md#escrownotserving
      - alert: EscrowRefusingSends
        expr: escrow_refusing_sends == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: New sends are refused
          runbook: runbook.md#escrowrefusingsends
      - alert: EscrowDiskFillingUp
        expr: predict_linear(escrow_disk_free_bytes[1h], 4 * 3600) < escrow_disk_reserve_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: At this rate the disk is full within four hours
          runbook: runbook.md#escrowdiskfillingup
      - alert: EscrowRetentionHeldBack
        expr: escrow_retention_held_back == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A backlog keeps the log from shrinking
          runbook: runbook.md#escrowretentionheldback
      - alert: EscrowNobodyToAsk
        expr: escrow_transactions_waiting{reason="no_checker"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Producer group {{ $labels.group }} has undecided transactions and no checker
          runbook: runbook.md#escrownobodytoask
      - alert: EscrowTransactionsParked
        expr: escrow_transactions_parked > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Transactions are still undecided after their last check
          runbook: runbook.md#escrowtransactionsparked
      - alert: EscrowTransactionOld
        expr: escrow_oldest_undecided_age_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A transaction has been undecided for over 15 minutes
          runbook: runbook.md#escrowtransactionold
      - alert: EscrowDecidedBothWays
        expr: increase(escrow_conflicts_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A decision was refused because the opposite had been made
          runbook: runbook.md#escrowdecidedbothways
      - alert: EscrowBranchInDoubt
        expr: escrow_xa_oldest_prepared_age_seconds > 600
        labels: {severity: critical}
        annotations:
          summary: An XA branch has waited ten minutes for its transaction manager
          runbook: runbook.md#escrowbranchindoubt
      - alert: EscrowHeuristicOutcome
        expr: escrow_xa_branches{state=~"heuristic_.*"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A forced XA outcome has not been forgotten
          runbook: runbook.md#escrowheuristicoutcome
      - alert: EscrowMessageOld
        expr: >-
          escrow_consumer_oldest_unacked_age_seconds > 300
          unless on (job, instance, group) escrow_consumer_paused == 1
          unless on (job, instance) escrow_paused{what="delivery"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Consumer group {{ $labels.group }} has left a message of {{ $labels.topic }} unacknowledged for over five minutes
          runbook: runbook.md#escrowmessageold
      - alert: EscrowGroupPaused
        expr: escrow_consumer_paused == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Delivery to consumer group {{ $labels.group }} has been paused for an hour
          runbook: runbook.md#escrowgrouppaused
      - alert: EscrowLagGrowing
        expr: escrow_consumer_lag > 10000 and deriv(escrow_consumer_lag[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Consumer group {{ $labels.group }} is falling behind on {{ $labels.topic }}
          runbook: runbook.md#escrowlaggrowing
      - alert: EscrowDeadLetters
        expr: escrow_dead_letters > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Consumer group {{ $labels.group }} has dead letters
          runbook: runbook.md#escrowdeadletters
      - alert: EscrowSlowDisk
        expr: histogram_quantile(0.99, rate(escrow_sync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One sync in a hundred takes over 100 ms
          runbook: runbook.md#escrowslowdisk
      - alert: EscrowPaused
        expr: escrow_paused == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The broker has been paused for half an hour ({{ $labels.what }})
          runbook: runbook.md#escrowpaused
      - alert: EscrowCertificateExpiring
        expr: escrow_certificate_expiry_timestamp_seconds - time() < 14 * 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: The certificate of --{{ $labels.use }} on {{ $labels.instance }} ends within 14 days
          runbook: runbook.md#escrowcertificateexpiring
  - name: escrow-cluster
    rules:
      - alert: EscrowNoLeader
        expr: max by (job) (escrow_ready and escrow_cluster_epoch) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No node of the cluster serves calls
          runbook: runbook.md#escrownoleader
      - alert: EscrowNoSpareReplica
        expr: escrow_cluster_in_sync <= escrow_cluster_min_in_sync and escrow_cluster_in_sync < escrow_cluster_nodes
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The loss of one more node would stop the cluster
          runbook: runbook.md#escrownosparereplica
      - alert: EscrowReplicaOutOfSync
        expr: escrow_replica_in_sync == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.replica }} is not in sync
          runbook: runbook.md#escrowreplicaoutofsync
      - alert: EscrowLogDamaged
        expr: escrow_cluster_damaged_segments > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A node has damage in its log that no other node has mended
          runbook: runbook.md#escrowlogdamaged
      - alert: EscrowLogMended
        expr: increase(escrow_cluster_mended_segments_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A node has mended its log, so its disk may be failing
          runbook: runbook.md#escrowlogmended
      - alert: EscrowEtcdUnreachable
        expr: escrow_cluster_etcd_reachable == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A node cannot reach etcd
          runbook: runbook.md#escrowetcdunreachable
      - alert: EscrowLeaderFlapping
        expr: max by (job) (changes(escrow_cluster_epoch[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: The leader has changed more than five times in 15 minutes
          runbook: runbook.md#escrowleaderflapping
  - name: escrow-relay
    rules:
      - alert: EscrowRelayDown
        expr: up{job="escrow-relay"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: An outbox relay is not running
          runbook: runbook.md#escrowrelaydown
      - alert: EscrowRelayFailing
        expr: escrow_relay_failing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The relay of {{ $labels.source }} cannot use its database or the broker
          runbook: runbook.md#escrowrelayfailing
      - alert: EscrowRelayRowsStuck
        expr: escrow_relay_rows_stuck > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The relay of {{ $labels.source }} has rows that it cannot send ({{ $labels.cause }})
          runbook: runbook.md#escrowrelayrowsstuck
      - alert: EscrowRelayLagging
        expr: escrow_relay_lag_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The relay of {{ $labels.source }} has not caught up for over five minutes
          runbook: runbook.md#escrowrelaylagging
