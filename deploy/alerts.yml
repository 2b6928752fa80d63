# Alert rules for Prometheus. docs/alerts.md explains each.
groups:
  - name: needrate
    rules:
      - alert: NeedrateNoWorker
        expr: >-
          max by (model, role) (max_over_time(needrate_running{role="worker"}[6h]))
          unless on (model, role) needrate_running
          or absent(needrate_running{role="worker"})
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No worker is running. Start one, and read the last one's log."}
      - alert: NeedrateNoMonitor
        expr: >-
          max by (model, role) (max_over_time(needrate_running{role="monitor"}[6h]))
          unless on (model, role) needrate_running
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "The monitor is gone, so ratings and updates are not being read."}
      - alert: NeedrateStalled
        expr: needrate_trouble{kind=~"kafka|input|output|commit|schemas|store"} == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The stream has stopped. The log and the dashboard give the cause."}
      - alert: NeedrateNoProgress
        expr: >-
          sum by (job, instance) (needrate_lag) > 0
          and on (job, instance) changes(needrate_last_commit_timestamp_seconds[2m]) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Events are waiting, and nothing is being committed."}
      - alert: NeedrateTrouble
        expr: needrate_trouble{kind=~"redis|model|heartbeat|rejects|joins"} == 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "Something needs mending. The log and the dashboard say what."}
      - alert: NeedrateServerAway
        expr: needrate_server_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Kafka or Redis does not answer."}
      - alert: NeedrateLosingData
        expr: >-
          needrate_trouble{kind="loss"} == 1
          or on (job, instance) increase(needrate_lost_events_total[10m]) > 0
          or on (job, instance) increase(needrate_dropped_writes_total[10m]) > 0
        labels: {severity: critical}
        annotations: {summary: "Records were deleted or dropped. The log says which."}
      - alert: NeedrateFallingBehind
        expr: sum by (job) (needrate_lag) > 100000
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 100,000 events are waiting. Run more workers."}
      - alert: NeedrateDeadLetters
        expr: >-
          sum by (job) (rate(needrate_dead_letters_total[10m]))
          > 0.01 * sum by (job) (rate(needrate_events_total[10m]))
        labels: {severity: warning}
        annotations: {summary: "Over 1% of events are rejected. Their dead letters say why."}
      - alert: NeedrateVersionRefused
        expr: >-
          increase(needrate_reload_failures_total[10m]) > 0
          or (needrate_reload_failures_total > 0 unless needrate_reload_failures_total offset 10m)
        labels: {severity: warning}
        annotations: {summary: "A worker refused a version, and serves an older one."}
      - alert: NeedrateRatingsUnused
        expr: >-
          sum by (job) (delta(needrate_ratings{outcome=~"malformed|too_late|lost"}[30m]))
          > 0.05 * sum by (job) (delta(needrate_ratings[30m]))
        labels: {severity: warning}
        annotations: {summary: "Over 5% of ratings are malformed, too late or lost."}
      - alert: NeedrateDrift
        expr: needrate_drift > 0.25
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "An attribute's values have moved far from training's."}
