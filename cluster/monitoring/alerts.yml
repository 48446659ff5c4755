# docs/kubernetes.md says what to do about each. After a change, run `make alerts`.
groups:
  - name: recsys
    rules:
      - alert: RecsysStalled
        expr: |-
          (
            time() - recsys_last_progress_timestamp_seconds
            and ignoring (status) recsys_status{status="running"} == 1
          ) > 900
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.run }} has taken no step for {{ $value | humanizeDuration }}."

      # The command ends at once, so these two look back. A search expects some trials to diverge.
      - alert: RecsysLossNotFinite
        expr: max_over_time(recsys_status{status="diverged", slot=""}[30m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.run }} has diverged and stopped."

      - alert: RecsysFailed
        expr: |-
          sum by (namespace, model, run) (
            max_over_time(recsys_status{status="failed", slot=""}[30m])
            or label_replace(increase(recsys_trials_total{status="failed"}[30m]), "of", "trials", "", "")
          ) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.run }} or one of its trials has stopped with an error."

      # A killed command can't say so. Its series end while they still say that it is running.
      - alert: RecsysVanished
        expr: |-
          (
            min by (namespace, model, run) (
              last_over_time(recsys_status{status="running", slot=""}[1h])
            )
            unless on (namespace, model, run) recsys_status
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.run }} has gone without finishing, and hasn't been started again."

      # Three times the default of train.checkpoint_seconds.
      - alert: RecsysCheckpointStale
        expr: |-
          (
            time() - recsys_last_checkpoint_timestamp_seconds
            and ignoring (status) recsys_status{status="running"} == 1
          ) > 1800
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.run }} has saved no checkpoint for {{ $value | humanizeDuration }}."

      - alert: RecsysStarvedOfData
        expr: |-
          sum without (activity) (rate(recsys_worker_seconds_total{activity="data"}[5m]))
          / sum without (activity) (
            rate(recsys_worker_seconds_total{activity=~"data|compute|exchange"}[5m])
          ) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            Worker {{ $labels.rank }} of {{ $labels.run }} waits for data
            {{ $value | humanizePercentage }} of the time.

      # A retried RayJob has a new head, and so shows as another instance of the same run.
      - alert: RecsysRestartingOften
        expr: |-
          round(sum by (namespace, model, run) (increase(recsys_restarts_total[1h])))
          + count by (namespace, model, run) (
            count by (namespace, model, run, instance) (count_over_time(recsys_restarts_total[1h]))
          ) - 1 > 2
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.run }} has restarted {{ $value }} times in an hour."
