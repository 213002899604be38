# Each case checks a moment when its alert is quiet, and one when it fires.
rule_files: [alerts.yml]
tests:
  - name: a frozen or dead agent
    interval: 1m
    input_series:
      - {series: 'up{job="replagent", instance="b"}', values: 1x4 0x5}
    alert_rule_test:
      - {eval_time: 5m, alertname: ReplagentDown}
      - eval_time: 6m
        alertname: ReplagentDown
        exp_alerts:
          - exp_labels: {job: replagent, instance: b, severity: critical}
            exp_annotations: {summary: "The agent does not answer."}

  - name: a standby that is neither copying nor following
    interval: 1m
    input_series:
      - {series: 'replagent_ready{job="replagent", instance="b"}', values: 0x20}
      - {series: 'replagent_copying{job="replagent", instance="b"}', values: 1x9 0x10}
    alert_rule_test:
      - {eval_time: 11m, alertname: ReplagentNotReady}
      - eval_time: 12m
        alertname: ReplagentNotReady
        exp_alerts:
          - exp_labels: {job: replagent, instance: b, severity: critical}
            exp_annotations: {summary: "The node is not replicating."}

  - name: a transaction that cannot be applied
    interval: 1m
    input_series:
      - {series: 'replagent_stopped{job="replagent", instance="b"}', values: 0 1 0 1x5}
    alert_rule_test:
      - {eval_time: 3m, alertname: ReplagentStopped}
      - eval_time: 4m
        alertname: ReplagentStopped
        exp_alerts:
          - exp_labels: {job: replagent, instance: b, severity: critical}
            exp_annotations: {summary: "The engine keeps failing."}

  - name: stream-stall
    interval: 1m
    input_series:
      - {series: 'replagent_ready{job="replagent", instance="b"}', values: 1x10}
      - {series: 'replagent_lag_seconds{job="replagent", instance="b"}', values: 0 0 20 60+60x5}
    alert_rule_test:
      - {eval_time: 3m, alertname: ReplagentLagging}
      - eval_time: 4m
        alertname: ReplagentLagging
        exp_alerts:
          - exp_labels: {job: replagent, instance: b, severity: critical}
            exp_annotations: {summary: "The standby is connected, but behind."}

  - name: copy-stall or copy-silence, while it lasts
    interval: 1m
    input_series:
      - {series: 'replagent_info{job="replagent", instance="b", state="copying"}', values: 1x30}
      - {series: 'replagent_copy_done_bytes{job="replagent", instance="b"}', values: 0+100x10 1000x20}
    alert_rule_test:
      - {eval_time: 13m, alertname: ReplagentCopyStalled}
      - eval_time: 17m
        alertname: ReplagentCopyStalled
        exp_alerts:
          - exp_labels: {job: replagent, instance: b, severity: warning}
            exp_annotations: {summary: "The copy has not moved for five minutes."}

  - name: copy-stall, once its guard has fired
    interval: 1m
    input_series:
      - {series: 'replagent_reconnects_total{job="replagent", instance="b", cause="copy_stall"}', values: 0x4 1x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: ReplagentGuardFired}
      - eval_time: 5m
        alertname: ReplagentGuardFired
        exp_alerts:
          - exp_labels: {job: replagent, instance: b, severity: warning, cause: copy_stall}
            exp_annotations: {summary: "The copy_stall guard forced a reconnect."}

  - name: copy-silence, once its guard has fired
    interval: 1m
    input_series:
      - {series: 'replagent_reconnects_total{job="replagent", instance="b", cause="idle"}', values: 0x4 1x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: ReplagentGuardFired}
      - eval_time: 5m
        alertname: ReplagentGuardFired
        exp_alerts:
          - exp_labels: {job: replagent, instance: b, severity: warning, cause: idle}
            exp_annotations: {summary: "The idle guard forced a reconnect."}

  - name: session-silence, once its guard has fired
    interval: 1m
    input_series:
      - {series: 'replagent_reconnects_total{job="replagent", instance="b", cause="heartbeat"}', values: 0x4 1x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: ReplagentGuardFired}
      - eval_time: 5m
        alertname: ReplagentGuardFired
        exp_alerts:
          - exp_labels: {job: replagent, instance: b, severity: warning, cause: heartbeat}
            exp_annotations: {summary: "The heartbeat guard forced a reconnect."}

  - name: stream-stall, once its guard has fired
    interval: 1m
    input_series:
      - {series: 'replagent_reconnects_total{job="replagent", instance="b", cause="stream_stall"}', values: 0x4 1x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: ReplagentGuardFired}
      - eval_time: 5m
        alertname: ReplagentGuardFired
        exp_alerts:
          - exp_labels: {job: replagent, instance: b, severity: warning, cause: stream_stall}
            exp_annotations: {summary: "The stream_stall guard forced a reconnect."}

  - name: a proxy that drops links
    interval: 1m
    input_series:
      - {series: 'replagent_reconnects_total{job="replagent", instance="b", cause="closed"}', values: 0 1x10 5+4x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: ReplagentLinkFlapping}
      - eval_time: 16m
        alertname: ReplagentLinkFlapping
        exp_alerts:
          - exp_labels: {job: replagent, instance: b, severity: warning, cause: closed}
            exp_annotations: {summary: "The link keeps closing."}

  - name: one standby leaves
    interval: 1m
    input_series:
      - {series: 'replagent_standby_connected{job="replagent", instance="b", standby="c"}', values: 1 1 0x10}
    alert_rule_test:
      - {eval_time: 6m, alertname: ReplagentStandbyGone}
      - eval_time: 7m
        alertname: ReplagentStandbyGone
        exp_alerts:
          - exp_labels: {job: replagent, instance: b, severity: warning, standby: c}
            exp_annotations: {summary: "Standby c has gone."}

  - name: the last standby leaves
    interval: 1m
    input_series:
      - {series: 'replagent_info{job="replagent", instance="b", role="primary"}', values: 1x20}
      - {series: 'replagent_standby_connected{job="replagent", instance="b", standby="c"}', values: 1x9 0x10}
    alert_rule_test:
      - {eval_time: 14m, alertname: ReplagentNoStandby}
      - eval_time: 15m
        alertname: ReplagentNoStandby
        exp_alerts:
          - exp_labels: {job: replagent, instance: b, severity: critical}
            exp_annotations: {summary: "The primary has no standby."}

  - name: a restart of the primary, and then a write to the replica
    interval: 1m
    input_series:
      - {series: 'replagent_set_aside_files{job="replagent", instance="b", kind="permanent"}', values: 1x4 2x5}
      - {series: 'replagent_set_aside_files{job="replagent", instance="b", kind="expiring"}', values: 0x1 1x8}
    alert_rule_test:
      - {eval_time: 4m, alertname: ReplagentDataSetAside}
      - eval_time: 5m
        alertname: ReplagentDataSetAside
        exp_alerts:
          - exp_labels: {job: replagent, instance: b, kind: permanent, severity: warning}
            exp_annotations: {summary: "The standby saved data before replacing it."}
