# Example alerts, as a Prometheus rule file. The value monitoring.alerts installs them as a PrometheusRule.
# They leave out the pod's labels, so that a change of leader does not start their clocks again.
groups:
  - name: keelson
    rules:
      - alert: KeelsonHasNoLeader
        expr: absent(keelson_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Keelson operator is working, so nothing upgrades or repairs the add-ons.
      - alert: KeelsonAddonStalled
        expr: max by (kind, namespace, name) (keelson_addon_stalled) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} needs a person's help."
          description: "Run: keelson status {{ $labels.name }}"
      - alert: KeelsonAddonNotReady
        expr: |
          max by (kind, namespace, name) (keelson_addon_ready) == 0
          unless on (kind, namespace, name) keelson_addon_state{state="Suspended"}
          unless on (kind, namespace, name) keelson_addon_stalled == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has not been ready for 15 minutes."
          description: "Run: keelson status {{ $labels.name }}"
      - alert: KeelsonDriftKeepsReturning
        expr: sum by (kind, namespace, name) (increase(keelson_addon_drift_repairs_total[1h])) > 10
        labels: {severity: warning}
        annotations:
          summary: "Something keeps changing the objects of {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }}."
          description: Its DriftCorrected events name them.
      - alert: KeelsonCertificateExpiresSoon
        expr: min by (namespace, name, managed) (keelson_certificate_expiration_timestamp_seconds) - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Certificate {{ $labels.namespace }}/{{ $labels.name }} expires within 14 days."
          description: "Run: keelson certs"
