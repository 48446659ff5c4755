# `make alerts` writes this from cluster/monitoring/alerts.yml.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: recsys
spec:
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
