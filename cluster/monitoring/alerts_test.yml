# promtool test rules cluster/monitoring/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: stalled, unlike a run that goes on or has ended
    interval: 1m
    input_series:
      - {series: 'recsys_last_progress_timestamp_seconds{run="stuck"}', values: 0+60x4 300x30}
      - {series: 'recsys_status{run="stuck", status="running"}', values: 1x35}
      - {series: 'recsys_last_progress_timestamp_seconds{run="well"}', values: 0+60x35}
      - {series: 'recsys_status{run="well", status="running"}', values: 1x35}
      - {series: 'recsys_last_progress_timestamp_seconds{run="ended"}', values: 0x35}
      - {series: 'recsys_status{run="ended", status="running"}', values: 0x35}
    alert_rule_test:
      - {alertname: RecsysStalled, eval_time: 19m}
      - alertname: RecsysStalled
        eval_time: 21m
        exp_alerts:
          - exp_labels: {run: stuck, severity: critical}
            exp_annotations: {summary: stuck has taken no step for 16m 0s.}

  - name: a last scrape is enough, and a search's trial may diverge
    interval: 1m
    input_series:
      - {series: 'recsys_status{run="wild", status="diverged"}', values: 0 0 1 stale}
      - {series: 'recsys_status{run="search", slot="0", status="diverged"}', values: 0 0 1 0}
      - {series: 'recsys_status{run="full", status="failed"}', values: 0 0 1 stale}
      - {series: 'recsys_status{run="search", status="failed"}', values: 0x30}
      - {series: 'recsys_trials_total{run="search", status="failed"}', values: 0 0 1x28}
    alert_rule_test:
      - {alertname: RecsysLossNotFinite, eval_time: 1m}
      - alertname: RecsysLossNotFinite
        eval_time: 20m
        exp_alerts:
          - exp_labels: {run: wild, status: diverged, severity: critical}
            exp_annotations: {summary: wild has diverged and stopped.}
      - {alertname: RecsysLossNotFinite, eval_time: 40m}
      - {alertname: RecsysFailed, eval_time: 1m}
      - alertname: RecsysFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {run: full, severity: critical}
            exp_annotations: {summary: full or one of its trials has stopped with an error.}
          - exp_labels: {run: search, severity: critical}
            exp_annotations: {summary: search or one of its trials has stopped with an error.}

  - name: a killed command, unless a retry goes on or has finished
    interval: 1m
    input_series:
      - {series: 'recsys_status{run="killed", status="running"}', values: 1x4 stale}
      - {series: 'recsys_status{run="retried", instance="a", status="running"}', values: 1x4 stale}
      - {series: 'recsys_status{run="retried", instance="b", status="running"}', values: _x10 1x70}
      - {series: 'recsys_status{run="done", instance="a", status="running"}', values: 1x4 stale}
      - {series: 'recsys_status{run="done", instance="b", status="running"}', values: _x8 1 0 stale}
    alert_rule_test:
      - {alertname: RecsysVanished, eval_time: 19m}
      - alertname: RecsysVanished
        eval_time: 40m
        exp_alerts:
          - exp_labels: {run: killed, severity: warning}
            exp_annotations: {summary: "killed has gone without finishing, and hasn't been started again."}
      - {alertname: RecsysVanished, eval_time: 66m}

  - name: a stale checkpoint
    interval: 1m
    input_series:
      - {series: 'recsys_last_checkpoint_timestamp_seconds{run="unsaved"}', values: 0x40}
      - {series: 'recsys_status{run="unsaved", status="running"}', values: 1x40}
      - {series: 'recsys_last_checkpoint_timestamp_seconds{run="well"}', values: 0x19 1200x20}
      - {series: 'recsys_status{run="well", status="running"}', values: 1x40}
    alert_rule_test:
      - {alertname: RecsysCheckpointStale, eval_time: 29m}
      - alertname: RecsysCheckpointStale
        eval_time: 31m
        exp_alerts:
          - exp_labels: {run: unsaved, severity: warning}
            exp_annotations: {summary: unsaved has saved no checkpoint for 31m 0s.}

  - name: one worker is starved, and the other waits for it
    interval: 1m
    input_series:
      - {series: 'recsys_worker_seconds_total{run="a", rank="0", activity="data"}', values: 0+3x20}
      - {series: 'recsys_worker_seconds_total{run="a", rank="0", activity="compute"}', values: 0+15x20}
      - {series: 'recsys_worker_seconds_total{run="a", rank="0", activity="exchange"}', values: 0+42x20}
      - {series: 'recsys_worker_seconds_total{run="a", rank="1", activity="data"}', values: 0+45x20}
      - {series: 'recsys_worker_seconds_total{run="a", rank="1", activity="compute"}', values: 0+15x20}
    alert_rule_test:
      - {alertname: RecsysStarvedOfData, eval_time: 9m}
      - alertname: RecsysStarvedOfData
        eval_time: 15m
        exp_alerts:
          - exp_labels: {run: a, rank: "1", severity: warning}
            exp_annotations: {summary: Worker 1 of a waits for data 75% of the time.}

  - name: restarts of the workers and of the whole job add up
    interval: 1m
    input_series:
      - {series: 'recsys_restarts_total{run="shaky", instance="a"}', values: 0x9 1x9 2x9 stale}
      - {series: 'recsys_restarts_total{run="shaky", instance="b"}', values: _x35 0x20}
      - {series: 'recsys_restarts_total{run="search", instance="c", slot="0"}', values: 0x55}
      - {series: 'recsys_restarts_total{run="search", instance="c", slot="1"}', values: 0x55}
      - {series: 'recsys_restarts_total{run="search", instance="c", slot="2"}', values: 0x55}
      - {series: 'recsys_restarts_total{run="search", instance="c", slot="3"}', values: 0x55}
    alert_rule_test:
      - {alertname: RecsysRestartingOften, eval_time: 30m}
      - alertname: RecsysRestartingOften
        eval_time: 40m
        exp_alerts:
          - exp_labels: {run: shaky, severity: warning}
            exp_annotations: {summary: shaky has restarted 3 times in an hour.}
