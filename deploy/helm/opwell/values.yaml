image: opwell:cuda
replicas: 2
port: 7070
metricsPort: 9464

tls:
  # A Secret with tls.crt and tls.key, for the name RELEASE.NAMESPACE.svc.
  secret: ""
  # A Secret with the key `token`. Without one, callers need a certificate that the first Secret's
  # ca.crt signed.
  tokenSecret: ""
# In place of TLS: anyone who can reach the pool can use it.
insecure: false

resources:
  requests: { cpu: 4 }
  limits: { nvidia.com/gpu: 1, memory: 8Gi }
nodeSelector: {}
tolerations: []
# More of opwelld's flags.
flags: [--max-message=256MiB]

# Clients look the pool up again only when a connection ends.
maxConnectionAgeSeconds: 30
# For DNS to drop a stopping pod, and then for its last calls.
drainDelaySeconds: 10
drainTimeoutSeconds: 15
maxUnavailable: 1

# Needs the rule in prometheus-adapter.yaml.
autoscaling:
  enabled: false
  minReplicas: 1
  maxReplicas: 8
  # The mean time for which a request waits, in seconds; 20m is 20 ms.
  queueTime: 20m
