# Example alerts, as a Prometheus rule file. The value monitoring.alerts installs them as a PrometheusRule.
# They leave out the pod's labels, so that a change of leader does not start their clocks again.
# One failure fires one alert, at the add-on that has the cause.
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
        expr: |
          max by (kind, namespace, name) (keelson_addon_stalled) == 1
          unless on (kind, namespace, name) keelson_addon_blocked
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.name }} needs a person's help."
          description: "Run: keelson why {{ $labels.kind }}/{{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.name }}"
      - alert: KeelsonAddonDegraded
        expr: |
          max by (kind, namespace, name) (keelson_addon_state{state=~"Degraded|Failed"})
          unless on (kind, namespace, name) (keelson_addon_blocked or keelson_addon_stalled == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.name }} is failing."
          description: "Run: keelson why {{ $labels.kind }}/{{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.name }}"
      - alert: KeelsonAddonNotReady
        # It yields only to an alert that fires, and so also covers an add-on that keeps changing its state.
        expr: |
          max by (kind, namespace, name) (keelson_addon_ready) == 0
          unless on (kind, namespace, name) (keelson_addon_blocked or keelson_addon_state{state="Suspended"})
          unless on (kind, namespace, name) ALERTS{alertname=~"KeelsonAddon(Stalled|Degraded)", alertstate="firing"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.name }} has not been ready for 15 minutes."
          description: "Run: keelson why {{ $labels.kind }}/{{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.name }}"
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
