# For `promtool test rules`: two quiet hours raise nothing, and then every rule fires.
rule_files:
  - ../../../tools/packaging/alerts.yml
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="escrow"}', values: 1+0x120 0+0x120}
      - {series: 'escrow_refusing_sends', values: 0+0x120 1+0x120}
      - {series: 'escrow_disk_reserve_bytes', values: 100+0x120 100+0x120}
      - {series: 'escrow_retention_held_back', values: 0+0x120 1+0x120}
      - {series: 'escrow_transactions_waiting{group="shop",reason="no_checker"}', values: 0+0x120 3+0x120}
      - {series: 'escrow_transactions_parked', values: 0+0x120 2+0x120}
      - {series: 'escrow_oldest_undecided_age_seconds', values: 1+0x120 1000+0x120}
      - {series: 'escrow_conflicts_total', values: 0+0x120 1+1x120}
      - {series: 'escrow_xa_oldest_prepared_age_seconds', values: 0+0x120 700+0x120}
      - {series: 'escrow_xa_branches{state="heuristic_commit"}', values: 0+0x120 1+0x120}
      - {series: 'escrow_consumer_lag{group="billing",topic="orders"}', values: 20000+0x120 20000+100x120}
      - {series: 'escrow_consumer_oldest_unacked_age_seconds{group="billing",topic="orders"}', values: 2+0x120 60+60x120}
      # Its messages grow old too, which its pause explains.
      - {series: 'escrow_consumer_oldest_unacked_age_seconds{group="audit",topic="orders"}', values: 2+0x120 60+60x120}
      - {series: 'escrow_consumer_paused{group="audit"}', values: _x121 1+0x120}
      # 14 days and three hours after the start.
      - {series: 'escrow_certificate_expiry_timestamp_seconds{use="tls-cert"}', values: 1220400+0x240}
      - {series: 'escrow_dead_letters{group="billing"}', values: 0+0x120 4+0x120}
      - {series: 'escrow_paused{what="checks"}', values: 0+0x120 1+0x120}
      - {series: 'escrow_disk_free_bytes', values: 100000+0x120 100000-500x120}
      - {series: 'escrow_sync_duration_seconds_bucket{le="0.05"}', values: 0+100x120 12000+0x120}
      - {series: 'escrow_sync_duration_seconds_bucket{le="1"}', values: 0+100x240}
      - {series: 'escrow_sync_duration_seconds_bucket{le="+Inf"}', values: 0+100x240}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 2h, exp_samples: []}
      - expr: count(ALERTS{alertname="EscrowNotServing", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowRefusingSends", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowDiskFillingUp", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowRetentionHeldBack", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowNobodyToAsk", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowTransactionsParked", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowTransactionOld", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowDecidedBothWays", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowBranchInDoubt", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowHeuristicOutcome", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowMessageOld", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowGroupPaused", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowLagGrowing", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowDeadLetters", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowSlowDisk", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowPaused", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowCertificateExpiring", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      # In the quiet hours a node restarts, and the leader changes once.
      - {series: 'escrow_ready{instance="a"}', values: 1+0x60 0+0x1 1+0x57 0+0x120}
      - {series: 'escrow_ready{instance="b"}', values: 1+0x120 0+0x120}
      - {series: 'escrow_cluster_epoch{instance="a"}', values: 1+0x60 2+0x59 3+1x120}
      - {series: 'escrow_cluster_epoch{instance="b"}', values: 1+0x60 2+0x59 3+1x120}
      - {series: 'escrow_cluster_nodes', values: 3+0x240}
      - {series: 'escrow_cluster_min_in_sync', values: 2+0x240}
      - {series: 'escrow_cluster_in_sync', values: 3+0x60 2+0x1 3+0x57 2+0x120}
      - {series: 'escrow_replica_in_sync{replica="a"}', values: 1+0x60 0+0x1 1+0x57 0+0x120}
      - {series: 'escrow_cluster_damaged_segments', values: 0+0x120 1+0x120}
      - {series: 'escrow_cluster_mended_segments_total', values: 0+0x200 1+0x40}
      - {series: 'escrow_cluster_etcd_reachable', values: 1+0x120 0+0x120}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 62m, exp_samples: []}
      - {expr: ALERTS, eval_time: 2h, exp_samples: []}
      - expr: count(ALERTS{alertname="EscrowNoLeader", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowNoSpareReplica", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowReplicaOutOfSync", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowLogDamaged", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowLogMended", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowEtcdUnreachable", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowLeaderFlapping", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      # In the quiet hours the broker is away for two minutes.
      - {series: 'up{job="escrow-relay"}', values: 1+0x120 0+0x120}
      - {series: 'escrow_relay_failing{source="/shop"}', values: 0+0x60 1+0x1 0+0x57 1+0x120}
      - {series: 'escrow_relay_rows_stuck{source="/shop",cause="bad"}', values: 0+0x120 1+0x120}
      - {series: 'escrow_relay_lag_seconds{source="/shop"}', values: 0+0x60 60+60x1 0+0x57 60+60x120}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 62m, exp_samples: []}
      - {expr: ALERTS, eval_time: 2h, exp_samples: []}
      - expr: count(ALERTS{alertname="EscrowRelayDown", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowRelayFailing", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowRelayRowsStuck", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="EscrowRelayLagging", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{value: 1}]
