# A number that ends an expression after < or > is the alert's threshold, which the chart's values can replace.
groups:
  - name: cmp-issuer
    rules:
      - alert: CMPIssuerControllerDown
        expr: absent(cmp_issuer_controller_active == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No cmp-issuer controller is serving requests, or Prometheus cannot scrape it. Look at the controller's pods and their logs."
      - alert: CMPIssuerNotReady
        expr: max by (issuer) (cmp_issuer_condition{condition="Ready"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Issuer {{ $labels.issuer }} is not Ready; its condition names the fix."
      - alert: CMPIssuerCAUnreachable
        expr: |
          max by (issuer) (cmp_issuer_condition{condition="Reachable"}) == 0
          and max by (issuer) (cmp_issuer_condition{condition="Ready"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The CA of issuer {{ $labels.issuer }} does not respond."
      - alert: CMPIssuerRequestsStuck
        expr: sum by (issuer, reason) (cmp_issuer_requests_pending{reason!~"WaitingForCA|WaitingForApproval|IssuerNotFound"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Requests to issuer {{ $labels.issuer }} are pending with {{ $labels.reason }}."
      - alert: CMPIssuerRequestsWithoutIssuer
        expr: sum(cmp_issuer_requests_pending{reason="IssuerNotFound"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Requests name an issuer that does not exist. Find them with: kubectl get certificaterequests --all-namespaces -o wide"
      - alert: CMPIssuerRequestsUnapproved
        expr: sum by (issuer) (cmp_issuer_requests_pending{reason="WaitingForApproval"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: 'Requests to {{ with $labels.issuer }}issuer {{ . }}{{ else }}a missing issuer{{ end }} wait for an approver in the cluster, and nothing is sent to the CA until then.'
      - alert: CMPIssuerRequestsFailed
        # The second half catches the first failure of its kind, which starts a series at 1.
        expr: |
          sum by (issuer, reason) (
            increase(cmp_issuer_outcomes_total{outcome="failed", reason!="Denied"}[15m]) > 0
            or (cmp_issuer_outcomes_total{outcome="failed", reason!="Denied"} unless cmp_issuer_outcomes_total offset 15m)
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "Requests to issuer {{ $labels.issuer }} failed with {{ $labels.reason }}."
      - alert: CMPIssuerLifetimesCapped
        expr: max by (issuer) (cmp_issuer_condition{condition="LifetimesCapped"}) == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "The CA of issuer {{ $labels.issuer }} cuts certificates short at its own expiry."
      - alert: CMPIssuerCAExpiresSoon
        expr: (max by (issuer) (cmp_issuer_ca_expiry_timestamp_seconds) - time()) / 86400 < 7
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: "The CA that signed the latest certificate of issuer {{ $labels.issuer }} has {{ printf `%.1f` $value }} days left."
      - alert: CMPIssuerCredentialExpiresSoon
        expr: (max by (issuer, credential) (cmp_issuer_credential_expiry_timestamp_seconds) - time()) / 86400 < 14
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.credential }} certificate of issuer {{ $labels.issuer }} has {{ printf `%.1f` $value }} days left."
      - alert: CMPIssuerRenewalsHeld
        expr: sum by (issuer) (max_over_time(cmp_issuer_renewals_held[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Certificates of issuer {{ $labels.issuer }} are due for renewal on arrival, and are being held."
      - alert: CMPIssuerRevocationStuck
        expr: sum by (issuer) (max_over_time(cmp_issuer_revocations_unfinished[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Certificates of issuer {{ $labels.issuer }} are still valid though their revocation was requested. See kubectl get cmprevocations -A."
