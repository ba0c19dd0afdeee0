image:
  # Required: where you pushed the image that deploy/Dockerfile builds.
  repository: ""
  # The chart's appVersion, if neither of these is set.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. Make them by hand: Pullplane cannot deliver the one that it needs to start.
  pullSecrets: []

# https://host[:port], as people reach the site. Its host is also the Ingress's.
url: ""
# Further host names to answer to. The Service's own are always among them.
allowedHosts: []
# "[::]" in a cluster that has only IPv6.
listenAddress: 0.0.0.0

# Each is mounted as a file, and named by PULLPLANE_<NAME>_FILE. OIDC_CLIENT_SECRET can be added.
existingSecrets:
  DATABASE_URL: {name: pullplane, key: database-url}
  SECRET_KEY: {name: pullplane, key: secret-key}
  ENCRYPTION_KEYS: {name: pullplane, key: encryption-keys}

# Any other setting, without its PULLPLANE_ prefix.
settings:
  LOG_FORMAT: json

# Each pod runs `pullplane migrate` before it starts.
migrate: true

serve:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 768Mi}
qcluster:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 384Mi}
    limits: {memory: 1Gi}
watch:
  # With 0, changes wait for the scheduled jobs.
  replicas: 2
  resources:
    requests: {cpu: 200m, memory: 256Mi}
    limits: {memory: 1Gi}

serviceAccount:
  create: true
  # The release's full name, if empty.
  name: ""
  # Such as the role for Amazon ECR.
  annotations: {}

# Rights in the cluster that Pullplane runs in. Each switch is the flag of `pullplane rbac` with that name.
rbac:
  # Turn it off if Pullplane manages only other clusters.
  create: true
  accountTokens: false
  acme: false
  admission: false
  caInjection: false
  certificates: false
  podRestarts: false
  scan: false
  # RESOURCE.GROUP, such as jobs.batch, for each kind that a binding's `when` names.
  watch: []

service:
  type: ClusterIP
  port: 80
  annotations: {}

ingress:
  enabled: false
  className: ""
  annotations: {}
  # The Secret with the certificate for `url`. Without it, the controller's default is used.
  tlsSecret: ""

# Both need the Prometheus operator's CRDs.
serviceMonitor:
  enabled: false
  # An auditor's API token.
  tokenSecret: {name: pullplane-metrics, key: token}
  interval: 60s
  labels: {}
prometheusRule:
  enabled: false
  # Names of alerts to leave out.
  without: []
  labels: {}

# For every pod: kubeconfigs, login plugins, proxies and private CAs.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
extraInitContainers: []

podAnnotations: {}
podLabels: {}
# No user is named, so that OpenShift can choose one. The image's own is 65532.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
