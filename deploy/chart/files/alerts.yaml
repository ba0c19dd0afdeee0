# A Prometheus rule file. Every replica of `serve` reports the same values, so each rule folds them into one.
groups:
  - name: pullplane
    rules:
      - alert: PullplaneMetricsMissing
        expr: absent(pullplane_process_up)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Pullplane's metrics are missing, so no other alert of it can fire.
          description: Check `serve`, its database, and whether the scrape's token has expired.

      - alert: PullplaneJobsDown
        expr: max without (instance, pod) (pullplane_process_up{process="qcluster"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No `qcluster` is running Pullplane's scheduled jobs.
          description: Read its log, and check that it can reach the database.

      - alert: PullplaneWatcherDown
        expr: max without (instance, pod) (pullplane_process_up{process="watch"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No `watch` is running, so new namespaces wait for the next full pass.
          description: Read its log, and check that it can reach the database.

      - alert: PullplaneClusterStale
        expr: max without (instance, pod) (pullplane_cluster_last_pass_age_seconds) > 20 * 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Cluster {{ $labels.cluster }} has had no complete pass for over 20 minutes.
          description: "`pullplane get cluster {{ $labels.cluster }}` says why."

      - alert: PullplaneClusterHeldAfterRestore
        expr: max without (instance, pod) (pullplane_cluster_restored) == 1
        labels: {severity: critical}
        annotations:
          summary: Cluster {{ $labels.cluster }} is suspended, because it is newer than the database.
          description: Read `pullplane sync --cluster {{ $labels.cluster }} --dry-run`, then resume the cluster.

      - alert: PullplaneClusterLoginExpiring
        expr: max without (instance, pod) (pullplane_cluster_login_expiry_timestamp_seconds) < time() + 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: The login of cluster {{ $labels.cluster }} expires within two weeks, or has expired.
          description: Nothing renews its token or client certificate. Give the cluster a kubeconfig with a new one.

      - alert: PullplanePassesSlow
        expr: |
          max without (instance, pod) (
            rate(pullplane_pass_duration_seconds_sum[30m]) / rate(pullplane_pass_duration_seconds_count[30m])
          ) > 120
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Passes over cluster {{ $labels.cluster }} take more than two minutes on average.
          description: Look for throttling by its API server, and at the CPU that Pullplane gets.

      - alert: PullplaneApiErrors
        expr: max without (instance, pod) (increase(pullplane_api_errors_total[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Requests to cluster {{ $labels.cluster }} keep failing with {{ $labels.reason }}.
          description: "`pullplane get targets --cluster {{ $labels.cluster }} --state error` shows what they hold up."

      - alert: PullplaneRecordFailing
        expr: max without (instance, pod, phase) (pullplane_record_phase{phase=~"error|degraded"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} is degraded or in error."
          description: "`pullplane get {{ $labels.kind }} {{ $labels.name }}` says why."

      - alert: PullplaneDeletionStuck
        expr: max without (instance, pod) (pullplane_record_phase{phase="deleting"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} has been deleting for an hour."
          description: "`pullplane get {{ $labels.kind }} {{ $labels.name }}` says what is left."

      - alert: PullplaneTargetsFailing
        expr: max without (instance, pod) (pullplane_targets{state=~"conflict|error"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Binding {{ $labels.binding }} has targets in {{ $labels.state }} in cluster {{ $labels.cluster }}.
          description: "`pullplane get targets --binding {{ $labels.binding }} --state {{ $labels.state }}` lists them."

      - alert: PullplaneCredentialChecksFailing
        expr: |
          max without (instance, pod, result) (increase(pullplane_credential_checks_total[20m])) > 0
          unless
          max without (instance, pod, result) (
            increase(pullplane_credential_checks_total{result=~"accepted|open"}[20m])
          ) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Every recent check of {{ $labels.kind }} {{ $labels.name }} has failed.
          description: "`pullplane get {{ $labels.kind }} {{ $labels.name }}` has the registry's answer."

      - alert: PullplaneRenewalOverdue
        expr: time() - max without (instance, pod) (pullplane_renewal_timestamp_seconds) > 5 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.kind }} of {{ $labels.name }} is overdue for renewal.
          description: It works until it expires. The status of {{ $labels.name }} says what is in the way.

      # By share and not by time, since a token lives for an hour and a CA for years.
      - alert: PullplaneExpiryNear
        expr: |
          max without (instance, pod) (
            (pullplane_expiry_timestamp_seconds + pullplane_renewal_timestamp_seconds) / 2
          ) < time()
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A {{ $labels.kind }} of {{ $labels.name }} has expired, or soon will.
          description: Half of the time for renewing it has gone. The status of {{ $labels.name }} says why.

      - alert: PullplanePasswordExpiring
        expr: max without (instance, pod) (pullplane_password_expiring) > 0
        labels: {severity: warning}
        annotations:
          summary: The password of the Registry {{ $labels.name }} expires soon, or has expired.
          description: "`pullplane get registry {{ $labels.name }}` has the date. Give it a new one, or mend the source that it follows."

      - alert: PullplaneOwnAuthorityExpiring
        expr: |
          max without (instance, pod) (
            pullplane_expiry_timestamp_seconds{kind="ca"} unless pullplane_renewal_timestamp_seconds
          ) < time() + 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: The certificate that you brought for the authority {{ $labels.name }} expires within 30 days.
          description: Pullplane cannot renew it. Apply the record with a new certificate and key.

      - alert: PullplaneCertificatesFailing
        expr: max without (instance, pod) (pullplane_certificates{phase="error"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Services in cluster {{ $labels.cluster }} cannot get their certificates.
          description: "`pullplane get certificates --cluster {{ $labels.cluster }}` says why."

      - alert: PullplanePodsStuck
        expr: max without (instance, pod) (pullplane_stuck_pods) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Pods in cluster {{ $labels.cluster }} cannot pull their images.
          description: The dashboard lists them, and `pullplane explain {{ $labels.cluster }} NAMESPACE POD` says why.

      - alert: PullplaneWorkloadsWouldFail
        expr: max without (instance, pod) (pullplane_workload_containers{pull="fails"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Workloads in cluster {{ $labels.cluster }} could not pull if they were restarted ({{ $labels.reason }}).
          description: "`pullplane scan --cluster {{ $labels.cluster }}` names each with its fix, and ends this alert once they are mended."

      - alert: PullplaneScanStale
        expr: max without (instance, pod) (pullplane_scan_overdue_seconds) > 2 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The scan of cluster {{ $labels.cluster }} is over two hours late, so a failing pull may go unnoticed.
          description: "`pullplane scan --cluster {{ $labels.cluster }}` says why."
