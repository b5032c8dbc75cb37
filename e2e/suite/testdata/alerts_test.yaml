# For promtool. Each alert is quiet at first, then fires for the issuer "bad" and for no other.
rule_files: [rules.yaml]
tests:
  # A leader for 20 minutes, with a standby that never takes over. From minute 40 nothing is scraped at all.
  - interval: 1m
    input_series:
      - {series: 'cmp_issuer_controller_active{pod="leader"}', values: '1+0x20 stale'}
      - {series: 'cmp_issuer_controller_active{pod="standby"}', values: '0+0x40 stale'}
    alert_rule_test:
      - {alertname: CMPIssuerControllerDown, eval_time: 24m}
      - alertname: CMPIssuerControllerDown
        eval_time: 30m
        exp_alerts: &down
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No cmp-issuer controller is serving requests, or Prometheus cannot scrape it. Look at the controller's pods and their logs."}
      - {alertname: CMPIssuerControllerDown, eval_time: 60m, exp_alerts: *down}
  - interval: 1m
    input_series:
      - {series: 'cmp_issuer_requests_pending{reason="IssuerNotFound"}', values: '1+0x60'}
      - {series: 'cmp_issuer_requests_pending{reason="WaitingForApproval"}', values: '1+0x60'}
      - {series: 'cmp_issuer_requests_pending{issuer="bad",reason="WaitingForApproval"}', values: '1+0x60'}
      - {series: 'cmp_issuer_requests_pending{issuer="good",reason="WaitingForApproval"}', values: '1+0x20 stale'}
    alert_rule_test:
      - {alertname: CMPIssuerRequestsWithoutIssuer, eval_time: 20m}
      - {alertname: CMPIssuerRequestsUnapproved, eval_time: 20m}
      - {alertname: CMPIssuerRequestsStuck, eval_time: 40m}
      - alertname: CMPIssuerRequestsWithoutIssuer
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Requests name an issuer that does not exist. Find them with: kubectl get certificaterequests --all-namespaces -o wide"}
      - alertname: CMPIssuerRequestsUnapproved
        eval_time: 40m
        exp_alerts:
          - exp_labels: {issuer: bad, severity: warning}
            exp_annotations: {summary: "Requests to issuer bad wait for an approver in the cluster, and nothing is sent to the CA until then."}
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Requests to a missing issuer wait for an approver in the cluster, and nothing is sent to the CA until then."}
  - interval: 1m
    input_series:
      - {series: 'cmp_issuer_condition{issuer="bad",condition="Ready"}', values: '0+0x60'}
      - {series: 'cmp_issuer_condition{issuer="good",condition="Ready"}', values: '1+0x60'}
    alert_rule_test:
      - {alertname: CMPIssuerNotReady, eval_time: 5m}
      - alertname: CMPIssuerNotReady
        eval_time: 20m
        exp_alerts:
          - exp_labels: {issuer: bad, severity: warning}
            exp_annotations: {summary: "Issuer bad is not Ready; its condition names the fix."}
  - interval: 1m
    input_series:
      - {series: 'cmp_issuer_condition{issuer="bad",condition="Ready"}', values: '1+0x60'}
      - {series: 'cmp_issuer_condition{issuer="bad",condition="Reachable"}', values: '0+0x60'}
      - {series: 'cmp_issuer_condition{issuer="unready",condition="Ready"}', values: '0+0x60'}
      - {series: 'cmp_issuer_condition{issuer="unready",condition="Reachable"}', values: '0+0x60'}
    alert_rule_test:
      - {alertname: CMPIssuerCAUnreachable, eval_time: 5m}
      - alertname: CMPIssuerCAUnreachable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {issuer: bad, severity: warning}
            exp_annotations: {summary: "The CA of issuer bad does not respond."}
  - interval: 1m
    input_series:
      - {series: 'cmp_issuer_requests_pending{issuer="bad",reason="KURRefused"}', values: '2+0x60'}
      - {series: 'cmp_issuer_requests_pending{issuer="good",reason="WaitingForCA"}', values: '2+0x60'}
    alert_rule_test:
      - {alertname: CMPIssuerRequestsStuck, eval_time: 20m}
      - alertname: CMPIssuerRequestsStuck
        eval_time: 40m
        exp_alerts:
          - exp_labels: {issuer: bad, severity: warning, reason: KURRefused}
            exp_annotations: {summary: "Requests to issuer bad are pending with KURRefused."}
  - interval: 1m
    input_series:
      - {series: 'cmp_issuer_outcomes_total{issuer="bad",outcome="failed",reason="OutcomeUnknown"}', values: '_x20 1+0x40'}
      - {series: 'cmp_issuer_outcomes_total{issuer="good",outcome="failed",reason="Denied"}', values: '0+1x60'}
    alert_rule_test:
      - {alertname: CMPIssuerRequestsFailed, eval_time: 50m}
      - alertname: CMPIssuerRequestsFailed
        eval_time: 25m
        exp_alerts:
          - exp_labels: {issuer: bad, severity: warning, reason: OutcomeUnknown}
            exp_annotations: {summary: "Requests to issuer bad failed with OutcomeUnknown."}
  - interval: 1m
    input_series:
      - {series: 'cmp_issuer_outcomes_total{issuer="bad",outcome="failed",reason="OutcomeUnknown"}', values: '1+0x40 2+0x20'}
    alert_rule_test:
      - {alertname: CMPIssuerRequestsFailed, eval_time: 30m}
      - alertname: CMPIssuerRequestsFailed
        eval_time: 45m
        exp_alerts:
          - exp_labels: {issuer: bad, severity: warning, reason: OutcomeUnknown}
            exp_annotations: {summary: "Requests to issuer bad failed with OutcomeUnknown."}
  - interval: 1m
    input_series:
      - {series: 'cmp_issuer_condition{issuer="bad",condition="LifetimesCapped"}', values: '1+0x90'}
      - {series: 'cmp_issuer_condition{issuer="good",condition="LifetimesCapped"}', values: '0+0x90'}
    alert_rule_test:
      - {alertname: CMPIssuerLifetimesCapped, eval_time: 30m}
      - alertname: CMPIssuerLifetimesCapped
        eval_time: 70m
        exp_alerts:
          - exp_labels: {issuer: bad, severity: info}
            exp_annotations: {summary: "The CA of issuer bad cuts certificates short at its own expiry."}
  - interval: 1m
    input_series:
      - {series: 'cmp_issuer_ca_expiry_timestamp_seconds{issuer="bad"}', values: '500000+0x90'}
      - {series: 'cmp_issuer_ca_expiry_timestamp_seconds{issuer="good"}', values: '700000+0x90'}
    alert_rule_test:
      - {alertname: CMPIssuerCAExpiresSoon, eval_time: 30m}
      - alertname: CMPIssuerCAExpiresSoon
        eval_time: 70m
        exp_alerts:
          - exp_labels: {issuer: bad, severity: critical}
            exp_annotations: {summary: "The CA that signed the latest certificate of issuer bad has 5.7 days left."}
  - interval: 1m
    input_series:
      - {series: 'cmp_issuer_credential_expiry_timestamp_seconds{issuer="bad",credential="protection"}', values: '1100000+0x90'}
      - {series: 'cmp_issuer_credential_expiry_timestamp_seconds{issuer="good",credential="protection"}', values: '1300000+0x90'}
    alert_rule_test:
      - {alertname: CMPIssuerCredentialExpiresSoon, eval_time: 30m}
      - alertname: CMPIssuerCredentialExpiresSoon
        eval_time: 70m
        exp_alerts:
          - exp_labels: {issuer: bad, severity: warning, credential: protection}
            exp_annotations: {summary: "The protection certificate of issuer bad has 12.7 days left."}
  - interval: 1m
    input_series:
      - {series: 'cmp_issuer_renewals_held{issuer="bad"}', values: '1+0x20 0 1+0x40'}
      - {series: 'cmp_issuer_renewals_held{issuer="good"}', values: '1 0+0x60'}
    alert_rule_test:
      - {alertname: CMPIssuerRenewalsHeld, eval_time: 20m}
      - alertname: CMPIssuerRenewalsHeld
        eval_time: 40m
        exp_alerts:
          - exp_labels: {issuer: bad, severity: warning}
            exp_annotations: {summary: "Certificates of issuer bad are due for renewal on arrival, and are being held."}
  - interval: 1m
    input_series:
      - {series: 'cmp_issuer_revocations_unfinished{issuer="bad",reason="Unreachable"}', values: '1+0x8 stale'}
      - {series: 'cmp_issuer_revocations_unfinished{issuer="bad",reason="RejectedByCA"}', values: '_x10 1+0x20'}
      - {series: 'cmp_issuer_revocations_unfinished{issuer="good",reason="WaitingForCA"}', values: '1+0x5 stale'}
    alert_rule_test:
      - {alertname: CMPIssuerRevocationStuck, eval_time: 10m}
      - alertname: CMPIssuerRevocationStuck
        eval_time: 17m
        exp_alerts:
          - exp_labels: {issuer: bad, severity: warning}
            exp_annotations: {summary: "Certificates of issuer bad are still valid though their revocation was requested. See kubectl get cmprevocations -A."}
