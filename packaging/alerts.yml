# Prometheus rules for Cubby, scraped as the job "cubby". Every node of a cluster
# reports the figures of the whole, so the rules take the maximum and never the sum.
groups:
  - name: cubby
    rules:
      - alert: CubbyDown
        expr: up{job="cubby"} == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} does not answer." }

      - alert: CubbyNotReady
        expr: cubby_ready == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} cannot serve all its shards." }

      - alert: CubbyDiskFull
        expr: cubby_disk_full == 1
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} refuses sends for lack of disk space." }

      - alert: CubbyRefusing
        expr: rate(cubby_http_refusals_total{code=~"disk_full|overloaded|unavailable|outcome_unknown|internal"}[2m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} refuses requests with {{ $labels.code }}." }

      - alert: CubbyMessagesLost
        expr: >-
          max by (topic) (increase(cubby_topic_lost_to_expiry_total[1h]) + increase(cubby_topic_lost_to_retention_total[1h])) > 0
        labels: { severity: warning }
        annotations: { summary: "Unsettled messages of {{ $labels.topic }} were removed for their age." }

      - alert: CubbyWorkWaiting
        expr: max by (topic, group) (cubby_group_oldest_ready_age_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Work in {{ $labels.topic }} has waited over five minutes for {{ $labels.group }}." }

      - alert: CubbyDeadLetters
        expr: max by (topic, group) (cubby_group_dead_letters) > 0
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.group }} has dead letters in {{ $labels.topic }}." }

      - alert: CubbyLaneVacant
        expr: max by (topic, group, lane) (cubby_lane_vacant * cubby_lane_waiting) > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Lane {{ $labels.lane }} of {{ $labels.group }} holds work and has no consumer." }
