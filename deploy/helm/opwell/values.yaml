image: opwell:cuda
gpu:
  # amd.com/gpu for the image opwell:rocm.
  resource: nvidia.com/gpu
  # For each pod; 0 for the image opwell:cpu.
  count: 1
  # The ids of the groups that own the cards' device files on the nodes. AMD cards need that of /dev/kfd.
  groups: []
replicas: 2
port: 7070
metricsPort: 9464

tls:
  # A Secret with tls.crt and tls.key, for the name RELEASE.NAMESPACE.svc.
  secret: ""
  # A Secret with the key `token`. Without it, callers need a client certificate signed by the ca.crt
  # in tls.secret.
  tokenSecret: ""
# Turns TLS off. Anyone who can reach the pool can then use it.
insecure: false

resources:
  requests: { cpu: 4, memory: 8Gi }
  # The memory limit holds the daemon's bound with default flags, on a GPU or on the CPU. The daemon
  # logs its bound at start-up.
  limits: { memory: 13Gi }
nodeSelector: {}
tolerations: []
# Additional flags for opwelld.
flags: [--max-message=256MiB]
# Additional environment variables, as NAME: VALUE.
env: {}

# Clients resolve the pool's DNS name again only when a connection closes.
maxConnectionAgeSeconds: 30
# A stopping pod keeps serving for the delay, so that DNS can drop it. Its last calls then get the timeout.
drainDelaySeconds: 10
drainTimeoutSeconds: 15
# The pods that an upgrade or an eviction may stop at once. An upgrade needs no spare GPU.
maxUnavailable: 1

# For the Prometheus Operator, which ignores annotations. It is made wherever the cluster has that kind.
podMonitor:
  # Those by which your Prometheus selects monitors, such as `release: kube-prometheus-stack`.
  labels: {}

# Needs the rules in prometheus-adapter.yaml.
autoscaling:
  enabled: false
  minReplicas: 1
  maxReplicas: 8
  # The target for the mean time that a request waits in the queue, in seconds; 20m is 20 ms.
  queueTime: 20m
  # The target for the share of requests that are refused or given up, which have no queue time; 10m is 1%.
  unservedShare: 10m
