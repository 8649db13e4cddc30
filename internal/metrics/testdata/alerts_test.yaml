# Input for: promtool test rules
rule_files: [../../../charts/keelson/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a crash loop fires one alert, and none for its dependant or its set
    interval: 1m
    input_series:
      - {series: 'keelson_leader', values: '1x90'}
      - {series: 'keelson_addon_ready{kind="HelmChart",namespace="web",name="db"}', values: '0x40'}
      - {series: 'keelson_addon_stalled{kind="HelmChart",namespace="web",name="db"}', values: '0x40'}
      - {series: 'keelson_addon_state{kind="HelmChart",namespace="web",name="db",state="Degraded"}', values: '1x40'}
      - {series: 'keelson_addon_ready{kind="HelmChart",namespace="web",name="app"}', values: '0x40'}
      - {series: 'keelson_addon_stalled{kind="HelmChart",namespace="web",name="app"}', values: '0x40'}
      - {series: 'keelson_addon_state{kind="HelmChart",namespace="web",name="app",state="Waiting"}', values: '1x40'}
      - {series: 'keelson_addon_blocked{kind="HelmChart",namespace="web",name="app",root_name="db"}', values: '1x40'}
      - {series: 'keelson_addon_ready{kind="HelmChart",namespace="web",name="set"}', values: '0x40'}
      - {series: 'keelson_addon_stalled{kind="HelmChart",namespace="web",name="set"}', values: '0x40'}
      - {series: 'keelson_addon_state{kind="HelmChart",namespace="web",name="set",state="Degraded"}', values: '1x40'}
      - {series: 'keelson_addon_blocked{kind="HelmChart",namespace="web",name="set",root_name="db"}', values: '1x40'}
    promql_expr_test:
      - expr: &firing count by (alertname, name) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="KeelsonAddonDegraded",name="db"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="KeelsonAddonDegraded",name="db"}', value: 1}
    alert_rule_test:
      - eval_time: 6m
        alertname: KeelsonAddonDegraded
        exp_alerts:
          - exp_labels: {kind: HelmChart, namespace: web, name: db, severity: warning}
            exp_annotations: {summary: HelmChart web/db is failing., description: "Run: keelson why HelmChart/web/db"}
  - name: so does a stall
    interval: 1m
    input_series:
      - {series: 'keelson_leader', values: '1x90'}
      - {series: 'keelson_addon_ready{kind="HelmChart",namespace="web",name="db"}', values: '0x40'}
      - {series: 'keelson_addon_stalled{kind="HelmChart",namespace="web",name="db"}', values: '1x40'}
      - {series: 'keelson_addon_state{kind="HelmChart",namespace="web",name="db",state="Failed"}', values: '1x40'}
      - {series: 'keelson_addon_ready{kind="HelmChart",namespace="web",name="app"}', values: '0x40'}
      - {series: 'keelson_addon_stalled{kind="HelmChart",namespace="web",name="app"}', values: '1x40'}
      - {series: 'keelson_addon_state{kind="HelmChart",namespace="web",name="app",state="Waiting"}', values: '1x40'}
      - {series: 'keelson_addon_blocked{kind="HelmChart",namespace="web",name="app",root_name="db"}', values: '1x40'}
      - {series: 'keelson_addon_ready{kind="HelmChart",namespace="web",name="set"}', values: '0x40'}
      - {series: 'keelson_addon_stalled{kind="HelmChart",namespace="web",name="set"}', values: '1x40'}
      - {series: 'keelson_addon_state{kind="HelmChart",namespace="web",name="set",state="Failed"}', values: '1x40'}
      - {series: 'keelson_addon_blocked{kind="HelmChart",namespace="web",name="set",root_name="db"}', values: '1x40'}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="KeelsonAddonStalled",name="db"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="KeelsonAddonStalled",name="db"}', value: 1}
  - name: a slow rollout fires late, and a suspended add-on never
    interval: 1m
    input_series:
      - {series: 'keelson_leader', values: '1x90'}
      - {series: 'keelson_addon_ready{kind="HelmChart",namespace="web",name="db"}', values: '0x40'}
      - {series: 'keelson_addon_stalled{kind="HelmChart",namespace="web",name="db"}', values: '0x40'}
      - {series: 'keelson_addon_state{kind="HelmChart",namespace="web",name="db",state="Progressing"}', values: '1x40'}
      - {series: 'keelson_addon_ready{kind="HelmChart",namespace="web",name="app"}', values: '0x40'}
      - {series: 'keelson_addon_stalled{kind="HelmChart",namespace="web",name="app"}', values: '0x40'}
      - {series: 'keelson_addon_state{kind="HelmChart",namespace="web",name="app",state="Waiting"}', values: '1x40'}
      - {series: 'keelson_addon_blocked{kind="HelmChart",namespace="web",name="app",root_name="db"}', values: '1x40'}
      - {series: 'keelson_addon_ready{kind="HelmChart",namespace="web",name="paused"}', values: '0x40'}
      - {series: 'keelson_addon_stalled{kind="HelmChart",namespace="web",name="paused"}', values: '0x40'}
      - {series: 'keelson_addon_state{kind="HelmChart",namespace="web",name="paused",state="Suspended"}', values: '1x40'}
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="KeelsonAddonNotReady",name="db"}', value: 1}
  - name: an add-on that keeps changing its state still fires
    interval: 1m
    input_series:
      - {series: 'keelson_leader', values: '1x90'}
      - {series: 'keelson_addon_ready{kind="HelmChart",namespace="web",name="db"}', values: '0x40'}
      - {series: 'keelson_addon_state{kind="HelmChart",namespace="web",name="db",state="Degraded"}', values: '1 1 stale 1 1 stale 1 1 stale 1 1 stale 1 1 stale 1 1 stale 1 1 stale 1 1 stale 1 1 stale 1 1 stale'}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="KeelsonAddonNotReady",name="db"}', value: 1}
  - name: a change of leader does not start the clock again
    interval: 1m
    input_series:
      - {series: 'keelson_leader', values: '1x90'}
      - {series: 'keelson_addon_stalled{kind="HelmChart",namespace="web",name="db",pod="a"}', values: '1 1 1 stale'}
      - {series: 'keelson_addon_stalled{kind="HelmChart",namespace="web",name="db",pod="b"}', values: '_x3 1x10'}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="KeelsonAddonStalled",name="db"}', value: 1}
  - name: no operator works
    interval: 1m
    input_series:
      - {series: 'keelson_leader', values: '1 0x20'}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="KeelsonHasNoLeader"}', value: 1}
  - name: drift keeps returning
    interval: 1m
    input_series:
      - {series: 'keelson_leader', values: '1x90'}
      - {series: 'keelson_addon_drift_repairs_total{kind="HelmChart",namespace="web",name="db"}', values: '0+1x30'}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="KeelsonDriftKeepsReturning",name="db"}', value: 1}
  - name: a certificate expires
    interval: 1m
    input_series:
      - {series: 'keelson_leader', values: '1x90'}
      - {series: 'keelson_certificate_expiration_timestamp_seconds{name="soon"}', values: '864000x90'}
      - {series: 'keelson_certificate_expiration_timestamp_seconds{name="later"}', values: '8640000x90'}
    promql_expr_test:
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="KeelsonCertificateExpiresSoon",name="soon"}', value: 1}
