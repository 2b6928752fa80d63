rule_files: [../../deploy/alerts.yml]
evaluation_interval: 1m
tests:
  - name: an idle system with nothing to read is well
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_lag{job="j",instance="i"}', values: '0x20'}
      - {series: 'needrate_last_commit_timestamp_seconds{job="j",instance="i"}', values: '5x20'}
      - {series: 'needrate_trouble{kind="loss"}', values: '0x20'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: []
  - name: all workers of one model go
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="a",instance="1"}', values: '1 1 stale'}
      - {series: 'needrate_running{role="worker",model="a",instance="2"}', values: '1x5 stale'}
      - {series: 'needrate_running{role="worker",model="b"}', values: '1x20'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: [{labels: '{alertname="NeedrateNoWorker"}', value: 1}]
  - name: no worker has ever run
    interval: 1m
    input_series:
      - {series: 'up', values: '0x5'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{alertname="NeedrateNoWorker"}', value: 1}]
  - name: the monitor goes
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_running{role="monitor",model="m"}', values: '1 1 stale'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: [{labels: '{alertname="NeedrateNoMonitor"}', value: 1}]
  - name: trouble with kafka comes and goes
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_trouble{kind="kafka"}', values: '0 1 1 0'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{alertname="NeedrateStalled"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: []
  - name: trouble with input comes and goes
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_trouble{kind="input"}', values: '0 1 1 0'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{alertname="NeedrateStalled"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: []
  - name: trouble with output comes and goes
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_trouble{kind="output"}', values: '0 1 1 0'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{alertname="NeedrateStalled"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: []
  - name: trouble with commit comes and goes
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_trouble{kind="commit"}', values: '0 1 1 0'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{alertname="NeedrateStalled"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: []
  - name: trouble with schemas comes and goes
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_trouble{kind="schemas"}', values: '0 1 1 0'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{alertname="NeedrateStalled"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: []
  - name: trouble with redis comes and goes
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_trouble{kind="redis"}', values: '0 1 1 0'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{alertname="NeedrateTrouble"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: []
  - name: trouble with model comes and goes
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_trouble{kind="model"}', values: '0 1 1 0'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{alertname="NeedrateTrouble"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: []
  - name: trouble with heartbeat comes and goes
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_trouble{kind="heartbeat"}', values: '0 1 1 0'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{alertname="NeedrateTrouble"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: []
  - name: trouble with rejects comes and goes
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_trouble{kind="rejects"}', values: '0 1 1 0'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{alertname="NeedrateTrouble"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: []
  - name: trouble with joins comes and goes
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_trouble{kind="joins"}', values: '0 1 1 0'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{alertname="NeedrateTrouble"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: []
  - name: trouble with loss comes and goes
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_trouble{kind="loss"}', values: '0 1 1 0'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{alertname="NeedrateLosingData"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: []
  - name: events wait and commits stop
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_lag{job="j",instance="i"}', values: '7x20'}
      - {series: 'needrate_last_commit_timestamp_seconds{job="j",instance="i"}', values: '0+60x5 300x15'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="NeedrateNoProgress"}', value: 1}]
  - name: a server is away
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_server_up{server="redis"}', values: '1 0x5'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: [{labels: '{alertname="NeedrateServerAway"}', value: 1}]
  - name: a write is dropped for the first time
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_trouble{kind="loss",job="j"}', values: '0x20'}
      - {series: 'needrate_dropped_writes_total{job="j"}', values: '0 0 1x18'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{alertname="NeedrateLosingData"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: []
  - name: a version was refused before the first scrape
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_reload_failures_total', values: '1x20'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples: [{labels: '{alertname="NeedrateVersionRefused"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: []
  - name: the backlog grows
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_lag', values: '200000x20'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{alertname="NeedrateFallingBehind"}', value: 1}]
  - name: dead letters begin
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_events_total', values: '0+100x20'}
      - {series: 'needrate_dead_letters_total{cause="NotJson"}', values: '0x5 50x10'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="NeedrateDeadLetters"}', value: 1}]
  - name: ratings are malformed
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_ratings{outcome="joined"}', values: '0+10x20'}
      - {series: 'needrate_ratings{outcome="malformed"}', values: '0x5 50x10'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="NeedrateRatingsUnused"}', value: 1}]
  - name: an attribute drifts
    interval: 1m
    input_series:
      - {series: 'needrate_running{role="worker",model="m"}', values: '1x90'}
      - {series: 'needrate_drift', values: '0.3x80'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples: [{labels: '{alertname="NeedrateDrift"}', value: 1}]
