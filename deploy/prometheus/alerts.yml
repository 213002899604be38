# docs/monitoring.md says what to do about each. The scrape job must be named replagent.
groups:
  - name: replagent
    rules:
      - alert: ReplagentDown
        expr: up{job="replagent"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The agent does not answer.
      - alert: ReplagentNotReady
        expr: replagent_ready == 0 and replagent_copying == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The node is not replicating.
      - alert: ReplagentStopped
        expr: replagent_stopped == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The engine keeps failing.
      - alert: ReplagentLagging
        expr: replagent_lag_seconds > 30 and replagent_ready == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The standby is connected, but behind.
      - alert: ReplagentCopyStalled
        expr: changes(replagent_copy_done_bytes[5m]) == 0 and on (job, instance) replagent_info{state="copying"}
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The copy has not moved for five minutes.
      - alert: ReplagentGuardFired
        expr: increase(replagent_reconnects_total{cause!="closed"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.cause }} guard forced a reconnect.
      - alert: ReplagentLinkFlapping
        expr: increase(replagent_reconnects_total{cause="closed"}[10m]) > 10
        labels: {severity: warning}
        annotations:
          summary: The link keeps closing.
      - alert: ReplagentStandbyGone
        expr: replagent_standby_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Standby {{ $labels.standby }} has gone.
      - alert: ReplagentNoStandby
        expr: count by (job, instance) (replagent_info{role="primary"}) unless on (job, instance) replagent_standby_connected == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The primary has no standby.
      - alert: ReplagentDataSetAside
        expr: replagent_set_aside_files{kind="permanent"} > min_over_time(replagent_set_aside_files{kind="permanent"}[1h])
        labels: {severity: warning}
        annotations:
          summary: The standby saved data before replacing it.
