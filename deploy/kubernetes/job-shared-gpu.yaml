# A trainer with an Opwell sidecar on the same GPU, so that batches stay on the card. It needs
# Kubernetes 1.34 or newer, and NVIDIA's driver for dynamic resource allocation.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: opwell-example-gpus
spec:
  spec:
    devices:
      requests:
        - name: gpus
          # For a trainer with several ranks, raise the count. The one sidecar serves them all.
          exactly: { deviceClassName: gpu.nvidia.com, allocationMode: ExactCount, count: 1 }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: opwell-example-shared-gpu
spec:
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # A Service named opwell would otherwise set OPWELL_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        # This adds the trainer to the socket's group.
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      # Containers that name the same claim get the same cards.
      resourceClaims: [{ name: gpus, resourceClaimTemplateName: opwell-example-gpus }]
      initContainers:
        - name: opwell
          image: opwell:cuda
          # This makes the container a sidecar: it starts first, restarts independently, and does not
          # keep the Job from finishing.
          restartPolicy: Always
          resources:
            claims: [{ name: gpus }]
            requests: { memory: 8Gi }
            limits:
              # This holds the daemon's bound with default flags. The daemon logs its bound at start-up.
              memory: 13Gi
          # These are exec probes, because gRPC probes dial the pod's IP, where the daemon does not listen.
          startupProbe:
            exec: { command: [opwell, health] }
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            exec: { command: [opwell, health, --live] }
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: socket, mountPath: /run/opwell }, { name: tmp, mountPath: /tmp }]
      containers:
        - name: trainer
          # Your own image, which has a GPU framework and the Python client.
          image: my-trainer:1
          resources:
            claims: [{ name: gpus }]
          env:
            - { name: OPWELL_ADDRESS, value: "unix:/run/opwell/opwelld.sock" }
            - { name: OPWELL_WAIT, value: "120" }
          volumeMounts: [{ name: socket, mountPath: /run/opwell }]
      volumes: [{ name: socket, emptyDir: {} }, { name: tmp, emptyDir: {} }]
