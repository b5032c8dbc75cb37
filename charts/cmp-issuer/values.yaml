# Replaces the chart's name in labels and in the names of objects.
nameOverride: ""
# Replaces the prefix of the names of objects, which is otherwise made from the release's name.
fullnameOverride: ""
# Labels for every object.
commonLabels: {}

image:
  repository: ghcr.io/cmp-issuer/cmp-issuer
  # Empty: the chart's appVersion.
  tag: ""
  # sha256:..., which pins the image whatever the tag.
  digest: ""
  pullPolicy: IfNotPresent
# Secrets for pulling the image, each as {name: ...}.
imagePullSecrets: []

# debug, info or error.
logLevel: info

crds:
  # Install the CRDs, and upgrade them with the chart.
  enabled: true
  # Leave them on uninstall. Deleting a CRD deletes every issuer.
  keep: true

certManager:
  # Where cert-manager's controller runs, and as whom. A workload's key is read only for requests
  # that this account made.
  namespace: cert-manager
  serviceAccountName: cert-manager
  # Let cert-manager approve every request to our issuers. Under approver-policy set it to false, or
  # to "namespaced", which leaves only CMPClusterIssuers to approver-policy.
  approve: true

# Where a tenant's CMPIssuer can make the controller connect. CMPClusterIssuers have no limits.
namespacedIssuers:
  # Checked when dialing. These are the loopback, link-local and unspecified addresses.
  blockedNetworks: [127.0.0.0/8, "::1/128", 169.254.0.0/16, "fe80::/10", 0.0.0.0/8, "::/128"]
  # The only hosts that a URL may name: names, patterns like *.pki.example.com, or networks. Empty: any.
  allowedHosts: []

# For issuers with spec.inventory or spec.revocation.
inventory:
  # The IssuedCertificates of one namespace's requests. With this many unexpired, its requests wait.
  maxRecordsPerNamespace: 50000
  # The users besides the controller who may write IssuedCertificates, such as system:serviceaccount:velero:velero.
  restoreAccounts: []

# Namespaces whose Secrets the controller may read, besides the release's own and those that
# issuers ask for.
credentialNamespaces: []

credentialAccess:
  # The webhook keeps a RoleBinding wherever an issuer needs one. With false it can write none, and
  # the chart binds credentialNamespaces itself, which must then exist.
  managed: true
  # A label selector: the webhook binds only in namespaces that match.
  namespaceSelector: {}

rbac:
  # Add issuers to Kubernetes' view, edit and admin roles. Transactions are read-only in all three.
  aggregate: true

kubelet:
  # The CMPClusterIssuer that signs for kubernetes.io/kubelet-serving. Empty: none.
  servingIssuer: ""
  # The CMPClusterIssuer that signs for kubernetes.io/kube-apiserver-client-kubelet, and serves
  # nothing else. Empty: none.
  clientIssuer: ""

# The proxy through which the controller reaches CAs. The API server's address is added to noProxy.
proxy:
  httpProxy: ""
  httpsProxy: ""
  noProxy: ""
  # A Secret in the release's namespace, with the proxy's username and password under those keys.
  credentialsSecretName: ""

controller:
  # One replica works at a time; the others stand by.
  replicas: 1
  # Requests worked on at once, over all issuers.
  workers: 128
  # How long a stopping pod may take to finish its exchanges with CAs.
  drainTimeoutSeconds: 60
  # GOMEMLIMIT is set to 90% of the memory limit.
  resources:
    requests:
      cpu: 50m
      memory: 64Mi
    limits:
      memory: 512Mi
  # Created when there is more than one replica.
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  # Annotations for the ServiceAccount.
  serviceAccountAnnotations: {}
  # Annotations for the Deployment.
  deploymentAnnotations: {}
  # Annotations for the pods.
  podAnnotations: {}
  # Labels for the pods.
  podLabels: {}
  # Further command-line arguments.
  extraArgs: []
  # Further environment variables, as in a container's env.
  extraEnv: []
  # Further volumes, and where the container mounts them, as in a pod's spec.
  extraVolumes: []
  extraVolumeMounts: []
  # Scheduling, as in a pod's spec.
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  # Empty: replicas prefer different nodes.
  topologySpreadConstraints: []
  priorityClassName: ""
  # Name resolution, as in a pod's spec.
  dnsPolicy: ""
  dnsConfig: {}
  hostAliases: []

webhook:
  # Every replica serves requests. While none does, issuers cannot be created or changed.
  replicas: 1
  # GKE's private clusters let the API server reach this port by default. On Fargate choose another.
  port: 10250
  # How long the API server waits for a verdict on an issuer.
  timeoutSeconds: 10
  # How long it waits before admitting a Certificate unreviewed.
  certificateTimeoutSeconds: 3
  # For an API server that cannot reach pods. Choose free ports: the kubelet has 10250.
  hostNetwork: false
  # Annotations for both webhook configurations. On AKS: {admissions.enforcer/disabled: "true"}.
  configurationAnnotations: {}
  # GOMEMLIMIT is set to 90% of the memory limit.
  resources:
    requests:
      cpu: 10m
      memory: 32Mi
    limits:
      memory: 256Mi
  # Created when there is more than one replica.
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  # Annotations for the ServiceAccount.
  serviceAccountAnnotations: {}
  # Annotations for the Deployment.
  deploymentAnnotations: {}
  # Annotations for the pods.
  podAnnotations: {}
  # Labels for the pods.
  podLabels: {}
  # Further command-line arguments.
  extraArgs: []
  # Further environment variables, as in a container's env.
  extraEnv: []
  # Further volumes, and where the container mounts them, as in a pod's spec.
  extraVolumes: []
  extraVolumeMounts: []
  # Scheduling, as in a pod's spec.
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  # Empty: replicas prefer different nodes.
  topologySpreadConstraints: []
  priorityClassName: ""
  # Name resolution, as in a pod's spec.
  dnsPolicy: ""
  dnsConfig: {}
  hostAliases: []

# Both meet the restricted Pod Security Standard.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
containerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# The port of both pods' probes.
healthPort: 8081

metrics:
  # Serve /metrics over HTTPS to holders of the metrics-reader ClusterRole, behind a Service.
  enabled: true
  port: 8443
  # A ServiceMonitor for the Prometheus Operator, with a token that can read only metrics.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 60s
    scrapeTimeout: 30s
  # Alert rules for the Prometheus Operator.
  prometheusRule:
    enabled: false
    labels: {}
    # Changes to single alerts, by name. Each may set enabled, for, severity and threshold, as in
    # CMPIssuerCAExpiresSoon: {threshold: 30, severity: warning}
    alerts: {}
  # A ConfigMap with a Grafana dashboard.
  dashboard:
    enabled: false
    labels: {}

networkPolicy:
  # Close every port of both pods but the webhook's and the metrics port.
  enabled: false
  # Peers that may reach the webhook: the API servers. Empty: any.
  webhookFrom: []
  # Peers that may reach the metrics port. Empty: any.
  metricsFrom: []
  # Egress rules, which must allow DNS, the API server and the CAs. Empty: egress is not limited.
  egress: []
