# kube-scheduler has metrics of the same names, so every rule names the job.
groups:
- name: berth
  rules:
  - alert: BerthHasNoLeader
    expr: absent(leader_election_master_status{job="berth"} == 1)
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No replica of Berth leads, so its pods are not being placed.
  - alert: BerthWatchStalled
    expr: max by (resource) (berth_watch_silence_seconds{job="berth"}) > 60
    labels: {severity: warning}
    annotations:
      summary: Berth's view of {{ $labels.resource }} is over a minute old.
  - alert: BerthAttemptsFail
    expr: >-
      sum(rate(scheduler_schedule_attempts_total{job="berth",result="error"}[5m]))
      / sum(rate(scheduler_schedule_attempts_total{job="berth"}[5m])) > 0.1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Over a tenth of Berth's attempts end in an error. The pods' events say which.
  - alert: BerthFallsBehind
    expr: sum(scheduler_pending_pods{job="berth",queue="active"}) > 100
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Pods arrive faster than Berth tries them.
  - alert: BerthDropsWrites
    expr: sum by (kind) (increase(berth_dropped_writes_total{job="berth"}[10m])) > 0
    labels: {severity: warning}
    annotations:
      summary: Berth has given up {{ $labels.kind }} writes. Its log says why.
  - alert: BerthHasFaults
    expr: sum by (step) (increase(berth_faults_total{job="berth"}[10m])) > 0
    labels: {severity: warning}
    annotations:
      summary: Berth could not {{ $labels.step }} some object, and went on. Its log names the object.
  - alert: BerthBooksWereWrong
    expr: sum by (book) (increase(berth_mended_books_total{job="berth"}[30m])) > 0
    labels: {severity: warning}
    annotations:
      summary: A recount has mended Berth's figures for {{ $labels.book }}. That is a fault in Berth.
  - alert: BerthWebhooksWithdrawn
    expr: max(berth_webhooks_withdrawn{job="berth"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The API server cannot reach Berth's webhooks, so other schedulers' pods pass unchecked. berth status says why.
  - alert: BerthNodeOvercommitted
    expr: max(berth_overcommitted_nodes{job="berth"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A node's pods request more than it has. berth status names it.
  - alert: BerthDeviceInTwoClaims
    expr: max(berth_overused_devices{job="berth"}) > 0
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: A device is in more claims than it can serve. berth status names it.
  - alert: BerthGuaranteeUnmet
    expr: max by (queue) (berth_queue_unmet_guarantees{job="berth"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Work within the guarantee of Queue {{ $labels.queue }} finds no room. berth explain says why.
