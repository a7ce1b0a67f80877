# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: with every fault at once, each of the 21 alerts fires
    interval: 1m
    input_series:
      - {series: 'up{job="tarn", instance="c"}', values: 0+0x40}
      - {series: 'tarn_status_up{job="tarn", instance="b"}', values: 0+0x40}
      - {series: 'tarn_table_state{job="tarn", state="failed"}', values: 1+0x40}
      - {series: 'tarn_reload_refused{job="tarn"}', values: 1+0x40}
      - {series: 'tarn_reload_wait_seconds{job="tarn"}', values: 0+60x40}
      - {series: 'tarn_restart_needed{job="tarn"}', values: 1+0x40}
      - {series: 'tarn_pipeline_failed{job="tarn"}', values: 1+0x40}
      - {series: 'tarn_pipeline_wait_seconds{job="tarn"}', values: 0+60x40}
      - {series: 'tarn_table_wait_seconds{job="tarn"}', values: 0+60x40}
      - {series: 'tarn_ingestion_delay_seconds{job="tarn"}', values: 0+60x40}
      - {series: 'tarn_uncommitted_age_seconds{job="tarn"}', values: 0+60x40}
      - {series: 'tarn_dead_letters_open{job="tarn"}', values: 1+0x40}
      - {series: 'tarn_upkeep_failing{job="tarn"}', values: 1+0x40}
      - {series: 'tarn_forward_state{job="tarn", state="failed"}', values: 1+0x40}
      - {series: 'tarn_forward_wait_seconds{job="tarn"}', values: 0+60x40}
      - {series: 'tarn_spool_age_seconds{job="tarn"}', values: 0+60x40}
      - {series: 'tarn_forward_events_total{job="tarn", outcome="dead_lettered"}', values: 0+1x40}
      - {series: 'tarn_forward_gap_offsets_total{job="tarn", outcome="lost"}', values: 7+0x40}
      - {series: 'tarn_cluster_members{job="tarn", instance="a"}', values: 1+0x40}
      - {series: 'tarn_cluster_members{job="tarn", instance="b"}', values: 1+0x40}
      - {series: 'tarn_cluster_kafka_reached{job="tarn"}', values: 0+0x40}
      - {series: 'tarn_cluster_members_differing{job="tarn"}', values: 1+0x40}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 40m
        exp_samples: [{labels: "{}", value: 21}]

  - name: a rolling restart and a short outage raise none
    interval: 1m
    input_series:
      - {series: 'up{job="tarn", instance="a"}', values: 1 0 1+0x20}
      - {series: 'tarn_reload_refused{job="tarn"}', values: 0 1 1 0+0x20}
      - {series: 'tarn_restart_needed{job="tarn"}', values: 1+0x10 0+0x10}
      - {series: 'up{job="postgres", instance="db"}', values: 0+0x20}
      - {series: 'tarn_table_state{job="tarn", state="waiting"}', values: 0 1 1 0+0x20}
      - {series: 'tarn_table_wait_seconds{job="tarn"}', values: 0 60 120 0+0x20}
      - {series: 'tarn_ingestion_delay_seconds{job="tarn"}', values: 0 400 200 0+0x20}
      - {series: 'tarn_forward_events_total{job="tarn", outcome="dead_lettered"}', values: 5 5 0+0x20}
      - {series: 'tarn_cluster_members{job="tarn", instance="a"}', values: 2 1 2+0x20}
      - {series: 'tarn_cluster_members{job="tarn", instance="b"}', values: 2 1 2+0x20}
      - {series: 'tarn_cluster_members_differing{job="tarn"}', values: 1+0x10 0+0x10}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[20m])
        eval_time: 20m
        exp_samples: []

  - name: the members of a cluster count a table's dead letters once
    interval: 1m
    input_series:
      - {series: 'tarn_dead_letters_open{job="tarn", instance="a", pipeline="shop", table="orders"}', values: 3+0x5}
      - {series: 'tarn_dead_letters_open{job="tarn", instance="b", pipeline="shop", table="orders"}', values: 3+0x5}
    alert_rule_test:
      - alertname: TarnDeadLetters
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: tarn, pipeline: shop, table: orders, severity: warning}
            exp_annotations: {summary: Table orders has 3 open dead letters. tarn errors list shows their causes.}
