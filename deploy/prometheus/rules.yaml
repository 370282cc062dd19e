# Written by `make deploy-files` from deploy/generate/alerts.yaml.
groups:
- name: furnacewatch
  rules:
  - alert: FurnacewatchDown
    expr: up{job="furnacewatch"} == 0 or absent(up{job="furnacewatch"})
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: Prometheus cannot reach furnacewatch
      description: The daemon has stopped, or Prometheus cannot scrape it. Until it is back, no other
        alert here can fire. Records wait in Kafka for as long as the topic keeps them.
      runbook: docs/alerts.md#furnacewatchdown
  - alert: FurnacewatchNotReady
    expr: min by (instance) (furnacewatch_ready) == 0
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: furnacewatch at {{ .Labels.instance }} runs but cannot do its work
      description: The daemon cannot reach Kafka or its store, or a topic is missing or refuses records.
        It keeps trying. If only an output topic is at fault, it goes on judging and alarming.
      runbook: docs/alerts.md#furnacewatchnotready
  - alert: FurnacewatchKeepsRecovering
    expr: |-
      sum by (instance) (increase(furnacewatch_recoveries_total[30m])) > 3
      and sum by (instance) (increase(furnacewatch_recoveries_total[10m])) > 0
      and max by (instance) (max_over_time(furnacewatch_ready[5m])) == 1
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: furnacewatch at {{ .Labels.instance }} keeps losing Kafka or its store
      description: Short outages have made the daemon load its state again more than three times in
        half an hour. Nothing is lost, but verdicts come late and some come twice.
      runbook: docs/alerts.md#furnacewatchkeepsrecovering
  - alert: FurnacewatchDataStale
    expr: |-
      time() - max by (monitor, asset) (furnacewatch_last_record_timestamp_seconds)
      > clamp(
        3 * 300
          * count_over_time(max by (monitor, asset) (furnacewatch_last_record_timestamp_seconds)[3d:5m])
          / changes(max by (monitor, asset) (furnacewatch_last_record_timestamp_seconds)[3d:5m]),
        15 * 60, 2 * 86400
      )
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: No recent data from {{ .Labels.asset }} in {{ .Labels.monitor }}
      description: 'The asset has sent no fresh record for three times its usual gap, so nothing is
        watching it. The wait is at least 15 minutes and at most two days: 15 minutes for a scan each
        minute, and 3 hours for hourly rows.'
      runbook: docs/alerts.md#furnacewatchdatastale
  - alert: FurnacewatchLagGrowing
    expr: |-
      sum by (monitor) (furnacewatch_consumer_lag_records) > 1000
      and sum by (monitor) (deriv(furnacewatch_consumer_lag_records[15m])) > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Monitor {{ .Labels.monitor }} is falling behind its topic
      description: More than 1,000 records wait, and the number is rising. Verdicts come late, and
        records are lost if the topic drops them before they are read.
      runbook: docs/alerts.md#furnacewatchlaggrowing
  - alert: FurnacewatchRecordsRejected
    expr: |-
      sum by (monitor) (rate(furnacewatch_rejected_records_total[10m])) > 0
      unless sum by (monitor) (rate(furnacewatch_rejected_records_total[10m]))
        < 0.01 * sum by (monitor) (rate(furnacewatch_records_total[10m]))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Monitor {{ .Labels.monitor }} cannot read some of its records
      description: More than 1% of the monitor's records are rejected, and so are not judged.
      runbook: docs/alerts.md#furnacewatchrecordsrejected
  - alert: FurnacewatchRowsLate
    expr: |-
      sum by (monitor, asset) (rate(furnacewatch_late_records_total[15m]))
      > 0.1 * sum by (monitor, asset) (rate(furnacewatch_records_total[15m]))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Rows of {{ .Labels.asset }} in {{ .Labels.monitor }} come with late or leaping stamps
      description: More than a tenth of the asset's rows come out of order, or with stamps that leap
        ahead. Their limits are still checked, but the model learns nothing from them and can miss
        a fault that only they show.
      runbook: docs/alerts.md#furnacewatchrowslate
  - alert: FurnacewatchRecordsLost
    expr: |-
      sum by (monitor) (furnacewatch_expired_records_total) > 0
      unless sum by (monitor) (furnacewatch_expired_records_total)
        == sum by (monitor) (furnacewatch_expired_records_total offset 1h)
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: Kafka deleted records before monitor {{ .Labels.monitor }} had read them
      description: The daemon was away or behind for longer than the topic keeps its records. It has
        gone on from the oldest one left, and the gap has no verdicts. The alert ends after an hour.
      runbook: docs/alerts.md#furnacewatchrecordslost
  - alert: FurnacewatchSevereItemUnacknowledged
    expr: |-
      sum by (monitor, asset, console) (
        furnacewatch_inspections_unacknowledged{severity="high"}
          * on (job, instance) group_left (console) furnacewatch_console_info
        or on (job, instance) furnacewatch_inspections_unacknowledged{severity="high"}
      ) > 0
    for: 10m
    labels:
      severity: critical
    annotations:
      summary: A severe inspection of {{ .Labels.asset }} in {{ .Labels.monitor }} waits for an operator
      link: '{{ .Labels.console }}/queue?severity=high'
      description: An item of high severity is in the inspection queue, and nobody has taken it.
      runbook: docs/alerts.md#furnacewatchsevereitemunacknowledged
  - alert: FurnacewatchNotificationsOverdue
    expr: max by (receiver) (furnacewatch_notifications_overdue) > 0
    for: 3m
    labels:
      severity: critical
    annotations:
      summary: Notifications do not reach the receiver {{ .Labels.receiver }}
      description: The receiver is down or refuses its messages, so people are not told of items.
        The messages wait in the store, and the daemon keeps trying.
      runbook: docs/alerts.md#furnacewatchnotificationsoverdue
  - alert: FurnacewatchSensorsDead
    expr: max by (monitor, asset) (furnacewatch_dead_sensors) > 0
    for: 1h
    labels:
      severity: warning
    annotations:
      summary: Sensors of {{ .Labels.asset }} in {{ .Labels.monitor }} give no usable reading
      description: At least one sensor has failed. The model goes on without it, so a hot spot at
        that place would be seen late or not at all.
      runbook: docs/alerts.md#furnacewatchsensorsdead
  - alert: FurnacewatchDriftWithoutRetrain
    expr: max by (monitor, asset) (furnacewatch_drifting) == 1
    for: 12h
    labels:
      severity: warning
    annotations:
      summary: The model of {{ .Labels.asset }} in {{ .Labels.monitor }} has drifted and was not replaced
      description: The model fits worse than when it was accepted, and no retrain has given a better
        one. Expect more false alarms.
      runbook: docs/alerts.md#furnacewatchdriftwithoutretrain
  - alert: FurnacewatchSiliconOutOfBand
    expr: max by (monitor, asset) (furnacewatch_silicon_forecast_outside_band) == 1
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: The silicon forecast of {{ .Labels.asset }} is outside its target band
      description: The hot metal is forecast to leave the silicon band. Low silicon points to a cooling
        hearth, and high silicon to more fuel than is needed.
      runbook: docs/alerts.md#furnacewatchsiliconoutofband
