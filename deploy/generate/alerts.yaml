# The one source of the alert rules, their tests and the runbook. Run `make deploy-files` after an edit.
# `{label}` in a summary or link is filled in. A case gives one sample a minute, in promtool's notation,
# and the labels of the alert that must be firing `at` that time. Without labels it must be quiet.

- name: Down
  severity: critical
  for: 2m
  expr: up{job="furnacewatch"} == 0 or absent(up{job="furnacewatch"})
  summary: Prometheus cannot reach furnacewatch
  meaning: >-
    The daemon has stopped, or Prometheus cannot scrape it. Until it is back, no other alert here
    can fire. Records wait in Kafka for as long as the topic keeps them.
  action:
    - >-
      Read the end of the log: `journalctl -u furnacewatch` or `kubectl logs furnacewatch-0`.
      Exit status 2 comes with one line that names the bad setting.
    - >-
      If the daemon runs, read the error on Prometheus's target page. 401 means that the scrape
      token differs. No target at all means that the job is not named `furnacewatch`.
  cases:
    the scrape fails:
      at: 6m
      series: {'up{job="furnacewatch", instance="a"}': 1 1 0x10}
      labels: {job: furnacewatch, instance: a}
    the target is gone:
      at: 6m
      series: {'up{job="other"}': 1x10}
      labels: {job: furnacewatch}
    a restart:
      at: 3m
      series: {'up{job="furnacewatch", instance="a"}': 1 1 0 0 1x10}

- name: NotReady
  severity: critical
  for: 5m
  expr: min by (instance) (furnacewatch_ready) == 0
  summary: furnacewatch at {instance} runs but cannot do its work
  meaning: >-
    The daemon cannot reach Kafka or its store, or a topic is missing or refuses records. It keeps
    trying. If only an output topic is at fault, it goes on judging and alarming.
  action:
    - Open `/readyz`, which names the cause.
    - Mend the broker, the credentials, the topic or the disk. The daemon resumes by itself.
  cases:
    the broker stays away:
      at: 8m
      series: {'furnacewatch_ready{instance="a"}': 1 0x10}
      labels: {instance: a}
    the broker restarts:
      at: 8m
      series: {'furnacewatch_ready{instance="a"}': 1 0 0 0 1x10}

- name: KeepsRecovering
  severity: warning
  for: 15m
  # A lasting outage counts a recovery at each try, and has an alert of its own.
  expr: |-
    sum by (instance) (increase(furnacewatch_recoveries_total[30m])) > 3
    and sum by (instance) (increase(furnacewatch_recoveries_total[10m])) > 0
    and max by (instance) (max_over_time(furnacewatch_ready[5m])) == 1
  summary: furnacewatch at {instance} keeps losing Kafka or its store
  meaning: >-
    Short outages have made the daemon load its state again more than three times in half an hour.
    Nothing is lost, but verdicts come late and some come twice.
  action:
    - The log names the cause of each.
    - Check the network to the broker and the store, and the store's disk.
    - With `scale_out`, look for a worker that is starved of CPU, and so loses its partitions.
  cases:
    a short outage every other minute:
      at: 28m
      series:
        'furnacewatch_recoveries_total{instance="a"}': 0+0.5x30
        'furnacewatch_ready{instance="a"}': 1x30
      labels: {instance: a}
    one outage, with many tries:
      at: 22m
      series:
        'furnacewatch_recoveries_total{instance="a"}': 0x2 6 12 18x30
        'furnacewatch_ready{instance="a"}': 1x2 0 0 1x30
    an outage that lasts:
      at: 25m
      series:
        'furnacewatch_recoveries_total{instance="a"}': 0+6x30
        'furnacewatch_ready{instance="a"}': 1 0x30

- name: DataStale
  severity: critical
  for: 5m
  # The usual gap is the time observed, in steps of 300 s, over the steps that brought a record.
  expr: |-
    time() - max by (monitor, asset) (furnacewatch_last_record_timestamp_seconds)
    > clamp(
      3 * 300
        * count_over_time(max by (monitor, asset) (furnacewatch_last_record_timestamp_seconds)[3d:5m])
        / changes(max by (monitor, asset) (furnacewatch_last_record_timestamp_seconds)[3d:5m]),
      15 * 60, 2 * 86400
    )
  summary: No recent data from {asset} in {monitor}
  meaning: >-
    The asset has sent no fresh record for three times its usual gap, so nothing is watching it. The
    wait is at least 15 minutes and at most two days: 15 minutes for a scan each minute, and 3 hours
    for hourly rows.
  action:
    - If the consumer lag is high, the daemon is behind. See FurnacewatchLagGrowing.
    - Otherwise check the gateway or historian that writes the topic.
    - >-
      If records do arrive, check the sender's clock and the monitor's `timezone`: the age comes
      from the record's own stamp.
    - For a planned stop, silence the alert for this asset.
  cases:
    a furnace falls silent:
      at: 4h30m
      series: {'furnacewatch_last_record_timestamp_seconds{monitor="wall", asset="BF1"}': 0+60x240 14400x60}
      labels: {monitor: wall, asset: BF1}
    it has been silent for longer than Prometheus looks back:
      at: 30m
      series: {'furnacewatch_last_record_timestamp_seconds{monitor="wall", asset="BF1"}': -400000x40}
      labels: {monitor: wall, asset: BF1}
    a record every minute:
      at: 4h
      series: {'furnacewatch_last_record_timestamp_seconds{monitor="wall", asset="BF1"}': 0+60x300}
    a record every hour:
      at: 2h55m
      series: {'furnacewatch_last_record_timestamp_seconds{monitor="fleet", asset="BF1"}': 0x59 3600x59 7200x59}

- name: LagGrowing
  severity: warning
  for: 15m
  expr: |-
    sum by (monitor) (furnacewatch_consumer_lag_records) > 1000
    and sum by (monitor) (deriv(furnacewatch_consumer_lag_records[15m])) > 0
  summary: Monitor {monitor} is falling behind its topic
  meaning: >-
    More than 1,000 records wait, and the number is rising. Verdicts come late, and records are
    lost if the topic drops them before they are read.
  action:
    - Look at CPU on the Daemon dashboard. Near one core, the daemon is at its limit.
    - If CPU is low, look in the log for a slow store, or for a fit that holds its partition.
    - To get more cores, split the monitors between daemons, or use `scale_out`.
  cases:
    the lag rises:
      at: 30m
      series: {'furnacewatch_consumer_lag_records{monitor="wall"}': 0+500x40}
      labels: {monitor: wall}
    catching up after a stop:
      at: 30m
      series: {'furnacewatch_consumer_lag_records{monitor="wall"}': 90000-500x40}

- name: RecordsRejected
  severity: warning
  for: 15m
  expr: |-
    sum by (monitor) (rate(furnacewatch_rejected_records_total[10m])) > 0
    unless sum by (monitor) (rate(furnacewatch_rejected_records_total[10m]))
      < 0.01 * sum by (monitor) (rate(furnacewatch_records_total[10m]))
  summary: Monitor {monitor} cannot read some of its records
  meaning: More than 1% of the monitor's records are rejected, and so are not judged.
  action:
    - The Daemon dashboard splits the count by reason. The console's Log page has samples.
    - Mend the sender, or the monitor's `format`, `time` or `time_format`.
    - If `dead_letter` is set, that topic holds the rejected records.
  cases:
    one in ten:
      at: 30m
      series:
        'furnacewatch_rejected_records_total{monitor="wall", reason="json"}': 0+10x40
        'furnacewatch_records_total{monitor="wall", asset="BF1"}': 0+100x40
      labels: {monitor: wall}
    no record was ever readable:
      at: 30m
      series: {'furnacewatch_rejected_records_total{monitor="wall", reason="json"}': 0+10x40}
      labels: {monitor: wall}
    one in a thousand:
      at: 30m
      series:
        'furnacewatch_rejected_records_total{monitor="wall", reason="json"}': 0+1x40
        'furnacewatch_records_total{monitor="wall", asset="BF1"}': 0+1000x40

- name: RowsLate
  severity: warning
  for: 15m
  expr: |-
    sum by (monitor, asset) (rate(furnacewatch_late_records_total[15m]))
    > 0.1 * sum by (monitor, asset) (rate(furnacewatch_records_total[15m]))
  summary: Rows of {asset} in {monitor} come with late or leaping stamps
  meaning: >-
    More than a tenth of the asset's rows come out of order, or with stamps that leap ahead. Their
    limits are still checked, but the model learns nothing from them and can miss a fault that only
    they show.
  action:
    - Check the sender's clock, and whether it sends local time. Set the monitor's `timezone` if so.
    - Look for two senders under one asset name, or one that sends old rows again.
  cases:
    a clock is set back:
      at: 40m
      series:
        'furnacewatch_late_records_total{monitor="wall", asset="BF1"}': 0x10 1+1x40
        'furnacewatch_records_total{monitor="wall", asset="BF1"}': 0+1x50
      labels: {monitor: wall, asset: BF1}
    one row in a hundred:
      at: 40m
      series:
        'furnacewatch_late_records_total{monitor="wall", asset="BF1"}': 0+1x50
        'furnacewatch_records_total{monitor="wall", asset="BF1"}': 0+100x50
    no rows at all:
      at: 40m
      series:
        'furnacewatch_late_records_total{monitor="wall", asset="BF1"}': 5x50
        'furnacewatch_records_total{monitor="wall", asset="BF1"}': 9x50

- name: RecordsLost
  severity: warning
  for: 1m
  # Not increase(): the loss is found as the daemon starts, before the first scrape.
  expr: |-
    sum by (monitor) (furnacewatch_expired_records_total) > 0
    unless sum by (monitor) (furnacewatch_expired_records_total)
      == sum by (monitor) (furnacewatch_expired_records_total offset 1h)
  summary: Kafka deleted records before monitor {monitor} had read them
  meaning: >-
    The daemon was away or behind for longer than the topic keeps its records. It has gone on from
    the oldest one left, and the gap has no verdicts. The alert ends after an hour.
  action:
    - The log names the partition and the number of records.
    - Raise the topic's `retention.ms` above the longest stop that you expect.
    - To see what happened in the gap, export it from the historian and run `furnacewatch replay`.
  cases:
    found at the start:
      at: 70m
      series: {'furnacewatch_expired_records_total{monitor="wall"}': _x65 500x10}
      labels: {monitor: wall}
    more than an hour ago:
      at: 70m
      series: {'furnacewatch_expired_records_total{monitor="wall"}': 0 500x80}

- name: SevereItemUnacknowledged
  severity: critical
  for: 10m
  # The join adds the console's address. A daemon that gives none still alerts.
  expr: |-
    sum by (monitor, asset, console) (
      furnacewatch_inspections_unacknowledged{severity="high"}
        * on (job, instance) group_left (console) furnacewatch_console_info
      or on (job, instance) furnacewatch_inspections_unacknowledged{severity="high"}
    ) > 0
  summary: A severe inspection of {asset} in {monitor} waits for an operator
  link: "{console}/queue?severity=high"
  meaning: An item of high severity is in the inspection queue, and nobody has taken it.
  action:
    - Follow the alert's `link` to the queue. The item names the sensors and shows their trend.
    - Acknowledge it and follow the plant's procedure, or shelve it with a reason.
  cases:
    nobody takes it:
      at: 15m
      series:
        'furnacewatch_inspections_unacknowledged{monitor="wall", asset="BF1", severity="high"}': 0 1x20
        'furnacewatch_console_info{console="https://fw.example"}': 1x20
      labels: {monitor: wall, asset: BF1, console: "https://fw.example"}
    the daemon gives no address:
      at: 15m
      series: {'furnacewatch_inspections_unacknowledged{monitor="wall", asset="BF1", severity="high"}': 0 1x20}
      labels: {monitor: wall, asset: BF1, console: ""}
    it is taken, and a minor one waits:
      at: 15m
      series:
        'furnacewatch_inspections_unacknowledged{monitor="wall", asset="BF1", severity="high"}': 0 1x5 0x15
        'furnacewatch_inspections_unacknowledged{monitor="wall", asset="BF1", severity="low"}': 1x20

- name: NotificationsOverdue
  severity: critical
  for: 3m
  expr: max by (receiver) (furnacewatch_notifications_overdue) > 0
  summary: Notifications do not reach the receiver {receiver}
  meaning: >-
    The receiver is down or refuses its messages, so people are not told of items. The messages wait
    in the store, and the daemon keeps trying.
  action:
    - Have someone watch the console's queue until the alert ends.
    - The log gives the cause after "notification failed". `furnacewatch check --notify` sends a test.
    - Mend the service, or the receiver's `url`. Keep its `name`, and what waits is then sent.
  cases:
    the mail server stays down:
      at: 8m
      series: {'furnacewatch_notifications_overdue{receiver="mail"}': 0 2x10}
      labels: {receiver: mail}
    it comes back:
      at: 8m
      series: {'furnacewatch_notifications_overdue{receiver="mail"}': 0 2 2 0x10}

- name: SensorsDead
  severity: warning
  for: 1h
  expr: max by (monitor, asset) (furnacewatch_dead_sensors) > 0
  summary: Sensors of {asset} in {monitor} give no usable reading
  meaning: >-
    At least one sensor has failed. The model goes on without it, so a hot spot at that place
    would be seen late or not at all.
  action:
    - The console's instrument queue names each sensor and its fault.
    - Have it repaired. The alert ends when its readings are sound again.
    - If it cannot be repaired before the next reline, take it out of the monitor's `channels`.
  cases:
    a sensor stays dead:
      at: 70m
      series: {'furnacewatch_dead_sensors{monitor="wall", asset="BF1"}': 0 1x80}
      labels: {monitor: wall, asset: BF1}
    a sensor comes back:
      at: 70m
      series: {'furnacewatch_dead_sensors{monitor="wall", asset="BF1"}': 0 1x30 0x50}

- name: DriftWithoutRetrain
  severity: warning
  for: 12h
  expr: max by (monitor, asset) (furnacewatch_drifting) == 1
  summary: The model of {asset} in {monitor} has drifted and was not replaced
  meaning: >-
    The model fits worse than when it was accepted, and no retrain has given a better one. Expect
    more false alarms.
  action:
    - Open the console's Models page. Each rejected or failed retrain gives its reason.
    - If fits run out of time, raise `fit_timeout`. If the model is pinned, unpin it.
    - If sensors have failed or the process has changed, settle those items first, then retrain.
  cases:
    every challenger is rejected:
      at: 13h
      series: {'furnacewatch_drifting{monitor="wall", asset="BF1"}': 0 1x800}
      labels: {monitor: wall, asset: BF1}
    a challenger takes over:
      at: 13h
      series: {'furnacewatch_drifting{monitor="wall", asset="BF1"}': 0 1x100 0x700}

- name: SiliconOutOfBand
  severity: warning
  for: 15m
  expr: max by (monitor, asset) (furnacewatch_silicon_forecast_outside_band) == 1
  summary: The silicon forecast of {asset} is outside its target band
  meaning: >-
    The hot metal is forecast to leave the silicon band. Low silicon points to a cooling hearth,
    and high silicon to more fuel than is needed.
  action:
    - Open the monitor's page in the console. Check how well the recent forecasts matched the assays.
    - Tell the furnace operator, who decides on any change to fuel or blast.
  cases:
    the forecast stays outside:
      at: 20m
      series: {'furnacewatch_silicon_forecast_outside_band{monitor="hot_metal", asset="BF1"}': 0 1x30}
      labels: {monitor: hot_metal, asset: BF1}
    the forecast returns:
      at: 20m
      series: {'furnacewatch_silicon_forecast_outside_band{monitor="hot_metal", asset="BF1"}': 0 1x5 0x30}
