# Prometheus alert rules. They expect a scrape job whose name begins with tarn, one for each cluster.
# docs/operations.md says what to do about each.
groups:
  - name: tarn
    rules:
      - alert: TarnDown
        expr: up{job=~"tarn.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
      - alert: TarnStatusUnknown
        expr: tarn_status_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its own status, so its other alerts are silent. Check the catalog."

      - alert: TarnReloadRefused
        expr: tarn_reload_refused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its configuration file and runs the old pipelines. tarn status says why."
      - alert: TarnReloadWaiting
        expr: tarn_reload_wait_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "A reload of {{ $labels.instance }} has waited {{ $value | humanizeDuration }} for commits. Check the catalog and the store."
      - alert: TarnRestartNeeded
        expr: tarn_restart_needed == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The file of {{ $labels.instance }} has settings that only a restart applies. tarn status names them."

      - alert: TarnTableFailed
        expr: max by (job, pipeline, table) (tarn_table_state{state="failed"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "Table {{ $labels.table }} has stopped. tarn status says why."
      - alert: TarnPipelineFailed
        expr: max by (job, pipeline) (tarn_pipeline_failed) == 1
        labels: {severity: critical}
        annotations:
          summary: "Pipeline {{ $labels.pipeline }} no longer looks for topics. tarn status says why."
      - alert: TarnPipelineWaiting
        expr: max by (job, pipeline) (tarn_pipeline_wait_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: "Pipeline {{ $labels.pipeline }} has waited {{ $value | humanizeDuration }} for its brokers or a topic."
      # Without its brokers a table knows of no lag, so the delay alone would not tell.
      - alert: TarnTableWaiting
        expr: max by (job, pipeline, table) (tarn_table_wait_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: "Table {{ $labels.table }} has waited {{ $value | humanizeDuration }}. tarn status says for what."
      - alert: TarnIngestionDelayed
        expr: max by (job, pipeline, table) (tarn_ingestion_delay_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Table {{ $labels.table }} is {{ $value | humanizeDuration }} behind its source."
      # Keep this at several times table.commit.interval.
      - alert: TarnCommitsOverdue
        expr: max by (job, pipeline, table) (tarn_uncommitted_age_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: "Rows of {{ $labels.table }} have awaited a commit for {{ $value | humanizeDuration }}. Check the catalog and the store."
      - alert: TarnDeadLetters
        expr: max by (job, pipeline, table) (tarn_dead_letters_open) > 0
        labels: {severity: warning}
        annotations:
          summary: "Table {{ $labels.table }} has {{ $value }} open dead letters. tarn errors list shows their causes."
      - alert: TarnUpkeepFailing
        expr: max by (job, pipeline, table) (tarn_upkeep_failing) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Compaction or expiry of {{ $labels.table }} keeps failing. tarn status says why."

      - alert: TarnForwardingFailed
        expr: max by (job, pipeline) (tarn_forward_state{state="failed"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "Pipeline {{ $labels.pipeline }} has stopped forwarding. tarn status says why."
      - alert: TarnForwardingWaiting
        expr: max by (job, pipeline) (tarn_forward_wait_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: "Forwarding of {{ $labels.pipeline }} has waited {{ $value | humanizeDuration }}. tarn status says for what."
      - alert: TarnSpoolNotDraining
        expr: max by (job, pipeline) (tarn_spool_age_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: "Events of {{ $labels.pipeline }} have been in the spool for {{ $value | humanizeDuration }}. Restore a sink."
      - alert: TarnForwardingDeadLetters
        expr: sum by (job, pipeline) (increase(tarn_forward_events_total{outcome="dead_lettered"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Events of {{ $labels.pipeline }} became dead letters in the last hour. tarn errors list shows their causes."
      # A start finds the damage, often before the first scrape, so increase() would see no rise.
      - alert: TarnForwardingLostEvents
        expr: sum by (job, pipeline) (tarn_forward_gap_offsets_total{outcome="lost"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "The spool of {{ $labels.pipeline }} lacked {{ $value }} offsets that the source no longer has. Check the disk. A restart clears this."

      - alert: TarnClusterIncomplete
        expr: min by (job) (tarn_cluster_members) < count by (job) (tarn_cluster_members)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A node of {{ $labels.job }} knows of only {{ $value }} members, although more are running."
      - alert: TarnClusterWithoutKafka
        expr: tarn_cluster_kafka_reached == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its group's coordinator, so no shard can move."
      - alert: TarnClusterPipelinesDiffer
        expr: max by (job) (tarn_cluster_members_differing) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The nodes of {{ $labels.job }} have different pipelines. Finish the rollout."
