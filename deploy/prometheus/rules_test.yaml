# Written by `make deploy-files` from deploy/generate/alerts.yaml.
rule_files:
- rules.yaml
evaluation_interval: 1m
tests:
- name: 'Down: the scrape fails'
  interval: 1m
  input_series:
  - series: up{job="furnacewatch", instance="a"}
    values: 1 1 0x10
  alert_rule_test:
  - eval_time: 6m
    alertname: FurnacewatchDown
    exp_alerts:
    - exp_labels:
        job: furnacewatch
        instance: a
        severity: critical
      exp_annotations:
        summary: Prometheus cannot reach furnacewatch
        description: The daemon has stopped, or Prometheus cannot scrape it. Until it is back, no
          other alert here can fire. Records wait in Kafka for as long as the topic keeps them.
        runbook: docs/alerts.md#furnacewatchdown
- name: 'Down: the target is gone'
  interval: 1m
  input_series:
  - series: up{job="other"}
    values: 1x10
  alert_rule_test:
  - eval_time: 6m
    alertname: FurnacewatchDown
    exp_alerts:
    - exp_labels:
        job: furnacewatch
        severity: critical
      exp_annotations:
        summary: Prometheus cannot reach furnacewatch
        description: The daemon has stopped, or Prometheus cannot scrape it. Until it is back, no
          other alert here can fire. Records wait in Kafka for as long as the topic keeps them.
        runbook: docs/alerts.md#furnacewatchdown
- name: 'Down: a restart'
  interval: 1m
  input_series:
  - series: up{job="furnacewatch", instance="a"}
    values: 1 1 0 0 1x10
  alert_rule_test:
  - eval_time: 3m
    alertname: FurnacewatchDown
    exp_alerts: []
- name: 'NotReady: the broker stays away'
  interval: 1m
  input_series:
  - series: furnacewatch_ready{instance="a"}
    values: 1 0x10
  alert_rule_test:
  - eval_time: 8m
    alertname: FurnacewatchNotReady
    exp_alerts:
    - exp_labels:
        instance: a
        severity: critical
      exp_annotations:
        summary: furnacewatch at a runs but cannot do its work
        description: The daemon cannot reach Kafka or its store, or a topic is missing or refuses
          records. It keeps trying. If only an output topic is at fault, it goes on judging and alarming.
        runbook: docs/alerts.md#furnacewatchnotready
- name: 'NotReady: the broker restarts'
  interval: 1m
  input_series:
  - series: furnacewatch_ready{instance="a"}
    values: 1 0 0 0 1x10
  alert_rule_test:
  - eval_time: 8m
    alertname: FurnacewatchNotReady
    exp_alerts: []
- name: 'KeepsRecovering: a short outage every other minute'
  interval: 1m
  input_series:
  - series: furnacewatch_recoveries_total{instance="a"}
    values: 0+0.5x30
  - series: furnacewatch_ready{instance="a"}
    values: 1x30
  alert_rule_test:
  - eval_time: 28m
    alertname: FurnacewatchKeepsRecovering
    exp_alerts:
    - exp_labels:
        instance: a
        severity: warning
      exp_annotations:
        summary: furnacewatch at a keeps losing Kafka or its store
        description: Short outages have made the daemon load its state again more than three times
          in half an hour. Nothing is lost, but verdicts come late and some come twice.
        runbook: docs/alerts.md#furnacewatchkeepsrecovering
- name: 'KeepsRecovering: one outage, with many tries'
  interval: 1m
  input_series:
  - series: furnacewatch_recoveries_total{instance="a"}
    values: 0x2 6 12 18x30
  - series: furnacewatch_ready{instance="a"}
    values: 1x2 0 0 1x30
  alert_rule_test:
  - eval_time: 22m
    alertname: FurnacewatchKeepsRecovering
    exp_alerts: []
- name: 'KeepsRecovering: an outage that lasts'
  interval: 1m
  input_series:
  - series: furnacewatch_recoveries_total{instance="a"}
    values: 0+6x30
  - series: furnacewatch_ready{instance="a"}
    values: 1 0x30
  alert_rule_test:
  - eval_time: 25m
    alertname: FurnacewatchKeepsRecovering
    exp_alerts: []
- name: 'DataStale: a furnace falls silent'
  interval: 1m
  input_series:
  - series: furnacewatch_last_record_timestamp_seconds{monitor="wall", asset="BF1"}
    values: 0+60x240 14400x60
  alert_rule_test:
  - eval_time: 4h30m
    alertname: FurnacewatchDataStale
    exp_alerts:
    - exp_labels:
        monitor: wall
        asset: BF1
        severity: critical
      exp_annotations:
        summary: No recent data from BF1 in wall
        description: 'The asset has sent no fresh record for three times its usual gap, so nothing
          is watching it. The wait is at least 15 minutes and at most two days: 15 minutes for a scan
          each minute, and 3 hours for hourly rows.'
        runbook: docs/alerts.md#furnacewatchdatastale
- name: 'DataStale: it has been silent for longer than Prometheus looks back'
  interval: 1m
  input_series:
  - series: furnacewatch_last_record_timestamp_seconds{monitor="wall", asset="BF1"}
    values: -400000x40
  alert_rule_test:
  - eval_time: 30m
    alertname: FurnacewatchDataStale
    exp_alerts:
    - exp_labels:
        monitor: wall
        asset: BF1
        severity: critical
      exp_annotations:
        summary: No recent data from BF1 in wall
        description: 'The asset has sent no fresh record for three times its usual gap, so nothing
          is watching it. The wait is at least 15 minutes and at most two days: 15 minutes for a scan
          each minute, and 3 hours for hourly rows.'
        runbook: docs/alerts.md#furnacewatchdatastale
- name: 'DataStale: a record every minute'
  interval: 1m
  input_series:
  - series: furnacewatch_last_record_timestamp_seconds{monitor="wall", asset="BF1"}
    values: 0+60x300
  alert_rule_test:
  - eval_time: 4h
    alertname: FurnacewatchDataStale
    exp_alerts: []
- name: 'DataStale: a record every hour'
  interval: 1m
  input_series:
  - series: furnacewatch_last_record_timestamp_seconds{monitor="fleet", asset="BF1"}
    values: 0x59 3600x59 7200x59
  alert_rule_test:
  - eval_time: 2h55m
    alertname: FurnacewatchDataStale
    exp_alerts: []
- name: 'LagGrowing: the lag rises'
  interval: 1m
  input_series:
  - series: furnacewatch_consumer_lag_records{monitor="wall"}
    values: 0+500x40
  alert_rule_test:
  - eval_time: 30m
    alertname: FurnacewatchLagGrowing
    exp_alerts:
    - exp_labels:
        monitor: wall
        severity: warning
      exp_annotations:
        summary: Monitor wall is falling behind its topic
        description: More than 1,000 records wait, and the number is rising. Verdicts come late, and
          records are lost if the topic drops them before they are read.
        runbook: docs/alerts.md#furnacewatchlaggrowing
- name: 'LagGrowing: catching up after a stop'
  interval: 1m
  input_series:
  - series: furnacewatch_consumer_lag_records{monitor="wall"}
    values: 90000-500x40
  alert_rule_test:
  - eval_time: 30m
    alertname: FurnacewatchLagGrowing
    exp_alerts: []
- name: 'RecordsRejected: one in ten'
  interval: 1m
  input_series:
  - series: furnacewatch_rejected_records_total{monitor="wall", reason="json"}
    values: 0+10x40
  - series: furnacewatch_records_total{monitor="wall", asset="BF1"}
    values: 0+100x40
  alert_rule_test:
  - eval_time: 30m
    alertname: FurnacewatchRecordsRejected
    exp_alerts:
    - exp_labels:
        monitor: wall
        severity: warning
      exp_annotations:
        summary: Monitor wall cannot read some of its records
        description: More than 1% of the monitor's records are rejected, and so are not judged.
        runbook: docs/alerts.md#furnacewatchrecordsrejected
- name: 'RecordsRejected: no record was ever readable'
  interval: 1m
  input_series:
  - series: furnacewatch_rejected_records_total{monitor="wall", reason="json"}
    values: 0+10x40
  alert_rule_test:
  - eval_time: 30m
    alertname: FurnacewatchRecordsRejected
    exp_alerts:
    - exp_labels:
        monitor: wall
        severity: warning
      exp_annotations:
        summary: Monitor wall cannot read some of its records
        description: More than 1% of the monitor's records are rejected, and so are not judged.
        runbook: docs/alerts.md#furnacewatchrecordsrejected
- name: 'RecordsRejected: one in a thousand'
  interval: 1m
  input_series:
  - series: furnacewatch_rejected_records_total{monitor="wall", reason="json"}
    values: 0+1x40
  - series: furnacewatch_records_total{monitor="wall", asset="BF1"}
    values: 0+1000x40
  alert_rule_test:
  - eval_time: 30m
    alertname: FurnacewatchRecordsRejected
    exp_alerts: []
- name: 'RowsLate: a clock is set back'
  interval: 1m
  input_series:
  - series: furnacewatch_late_records_total{monitor="wall", asset="BF1"}
    values: 0x10 1+1x40
  - series: furnacewatch_records_total{monitor="wall", asset="BF1"}
    values: 0+1x50
  alert_rule_test:
  - eval_time: 40m
    alertname: FurnacewatchRowsLate
    exp_alerts:
    - exp_labels:
        monitor: wall
        asset: BF1
        severity: warning
      exp_annotations:
        summary: Rows of BF1 in wall come with late or leaping stamps
        description: More than a tenth of the asset's rows come out of order, or with stamps that
          leap ahead. Their limits are still checked, but the model learns nothing from them and can
          miss a fault that only they show.
        runbook: docs/alerts.md#furnacewatchrowslate
- name: 'RowsLate: one row in a hundred'
  interval: 1m
  input_series:
  - series: furnacewatch_late_records_total{monitor="wall", asset="BF1"}
    values: 0+1x50
  - series: furnacewatch_records_total{monitor="wall", asset="BF1"}
    values: 0+100x50
  alert_rule_test:
  - eval_time: 40m
    alertname: FurnacewatchRowsLate
    exp_alerts: []
- name: 'RowsLate: no rows at all'
  interval: 1m
  input_series:
  - series: furnacewatch_late_records_total{monitor="wall", asset="BF1"}
    values: 5x50
  - series: furnacewatch_records_total{monitor="wall", asset="BF1"}
    values: 9x50
  alert_rule_test:
  - eval_time: 40m
    alertname: FurnacewatchRowsLate
    exp_alerts: []
- name: 'RecordsLost: found at the start'
  interval: 1m
  input_series:
  - series: furnacewatch_expired_records_total{monitor="wall"}
    values: _x65 500x10
  alert_rule_test:
  - eval_time: 70m
    alertname: FurnacewatchRecordsLost
    exp_alerts:
    - exp_labels:
        monitor: wall
        severity: warning
      exp_annotations:
        summary: Kafka deleted records before monitor wall had read them
        description: The daemon was away or behind for longer than the topic keeps its records. It
          has gone on from the oldest one left, and the gap has no verdicts. The alert ends after
          an hour.
        runbook: docs/alerts.md#furnacewatchrecordslost
- name: 'RecordsLost: more than an hour ago'
  interval: 1m
  input_series:
  - series: furnacewatch_expired_records_total{monitor="wall"}
    values: 0 500x80
  alert_rule_test:
  - eval_time: 70m
    alertname: FurnacewatchRecordsLost
    exp_alerts: []
- name: 'SevereItemUnacknowledged: nobody takes it'
  interval: 1m
  input_series:
  - series: furnacewatch_inspections_unacknowledged{monitor="wall", asset="BF1", severity="high"}
    values: 0 1x20
  - series: furnacewatch_console_info{console="https://fw.example"}
    values: 1x20
  alert_rule_test:
  - eval_time: 15m
    alertname: FurnacewatchSevereItemUnacknowledged
    exp_alerts:
    - exp_labels:
        monitor: wall
        asset: BF1
        console: https://fw.example
        severity: critical
      exp_annotations:
        summary: A severe inspection of BF1 in wall waits for an operator
        link: https://fw.example/queue?severity=high
        description: An item of high severity is in the inspection queue, and nobody has taken it.
        runbook: docs/alerts.md#furnacewatchsevereitemunacknowledged
- name: 'SevereItemUnacknowledged: the daemon gives no address'
  interval: 1m
  input_series:
  - series: furnacewatch_inspections_unacknowledged{monitor="wall", asset="BF1", severity="high"}
    values: 0 1x20
  alert_rule_test:
  - eval_time: 15m
    alertname: FurnacewatchSevereItemUnacknowledged
    exp_alerts:
    - exp_labels:
        monitor: wall
        asset: BF1
        severity: critical
      exp_annotations:
        summary: A severe inspection of BF1 in wall waits for an operator
        link: /queue?severity=high
        description: An item of high severity is in the inspection queue, and nobody has taken it.
        runbook: docs/alerts.md#furnacewatchsevereitemunacknowledged
- name: 'SevereItemUnacknowledged: it is taken, and a minor one waits'
  interval: 1m
  input_series:
  - series: furnacewatch_inspections_unacknowledged{monitor="wall", asset="BF1", severity="high"}
    values: 0 1x5 0x15
  - series: furnacewatch_inspections_unacknowledged{monitor="wall", asset="BF1", severity="low"}
    values: 1x20
  alert_rule_test:
  - eval_time: 15m
    alertname: FurnacewatchSevereItemUnacknowledged
    exp_alerts: []
- name: 'NotificationsOverdue: the mail server stays down'
  interval: 1m
  input_series:
  - series: furnacewatch_notifications_overdue{receiver="mail"}
    values: 0 2x10
  alert_rule_test:
  - eval_time: 8m
    alertname: FurnacewatchNotificationsOverdue
    exp_alerts:
    - exp_labels:
        receiver: mail
        severity: critical
      exp_annotations:
        summary: Notifications do not reach the receiver mail
        description: The receiver is down or refuses its messages, so people are not told of items.
          The messages wait in the store, and the daemon keeps trying.
        runbook: docs/alerts.md#furnacewatchnotificationsoverdue
- name: 'NotificationsOverdue: it comes back'
  interval: 1m
  input_series:
  - series: furnacewatch_notifications_overdue{receiver="mail"}
    values: 0 2 2 0x10
  alert_rule_test:
  - eval_time: 8m
    alertname: FurnacewatchNotificationsOverdue
    exp_alerts: []
- name: 'SensorsDead: a sensor stays dead'
  interval: 1m
  input_series:
  - series: furnacewatch_dead_sensors{monitor="wall", asset="BF1"}
    values: 0 1x80
  alert_rule_test:
  - eval_time: 70m
    alertname: FurnacewatchSensorsDead
    exp_alerts:
    - exp_labels:
        monitor: wall
        asset: BF1
        severity: warning
      exp_annotations:
        summary: Sensors of BF1 in wall give no usable reading
        description: At least one sensor has failed. The model goes on without it, so a hot spot at
          that place would be seen late or not at all.
        runbook: docs/alerts.md#furnacewatchsensorsdead
- name: 'SensorsDead: a sensor comes back'
  interval: 1m
  input_series:
  - series: furnacewatch_dead_sensors{monitor="wall", asset="BF1"}
    values: 0 1x30 0x50
  alert_rule_test:
  - eval_time: 70m
    alertname: FurnacewatchSensorsDead
    exp_alerts: []
- name: 'DriftWithoutRetrain: every challenger is rejected'
  interval: 1m
  input_series:
  - series: furnacewatch_drifting{monitor="wall", asset="BF1"}
    values: 0 1x800
  alert_rule_test:
  - eval_time: 13h
    alertname: FurnacewatchDriftWithoutRetrain
    exp_alerts:
    - exp_labels:
        monitor: wall
        asset: BF1
        severity: warning
      exp_annotations:
        summary: The model of BF1 in wall has drifted and was not replaced
        description: The model fits worse than when it was accepted, and no retrain has given a better
          one. Expect more false alarms.
        runbook: docs/alerts.md#furnacewatchdriftwithoutretrain
- name: 'DriftWithoutRetrain: a challenger takes over'
  interval: 1m
  input_series:
  - series: furnacewatch_drifting{monitor="wall", asset="BF1"}
    values: 0 1x100 0x700
  alert_rule_test:
  - eval_time: 13h
    alertname: FurnacewatchDriftWithoutRetrain
    exp_alerts: []
- name: 'SiliconOutOfBand: the forecast stays outside'
  interval: 1m
  input_series:
  - series: furnacewatch_silicon_forecast_outside_band{monitor="hot_metal", asset="BF1"}
    values: 0 1x30
  alert_rule_test:
  - eval_time: 20m
    alertname: FurnacewatchSiliconOutOfBand
    exp_alerts:
    - exp_labels:
        monitor: hot_metal
        asset: BF1
        severity: warning
      exp_annotations:
        summary: The silicon forecast of BF1 is outside its target band
        description: The hot metal is forecast to leave the silicon band. Low silicon points to a
          cooling hearth, and high silicon to more fuel than is needed.
        runbook: docs/alerts.md#furnacewatchsiliconoutofband
- name: 'SiliconOutOfBand: the forecast returns'
  interval: 1m
  input_series:
  - series: furnacewatch_silicon_forecast_outside_band{monitor="hot_metal", asset="BF1"}
    values: 0 1x5 0x30
  alert_rule_test:
  - eval_time: 20m
    alertname: FurnacewatchSiliconOutOfBand
    exp_alerts: []
