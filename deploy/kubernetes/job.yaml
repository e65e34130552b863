# A trainer with an Opwell sidecar, for Kubernetes 1.29 or newer. They share only the socket's folder.
# The sidecar has a GPU of its own. To share the trainer's, see job-shared-gpu.yaml.
apiVersion: batch/v1
kind: Job
metadata:
  name: opwell-example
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
        # For an AMD card, use opwell:rocm and amd.com/gpu, and list the group that owns /dev/kfd here.
        supplementalGroups: []
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: opwell
          image: opwell:cuda
          # This makes the container a sidecar: it starts first, restarts independently, and does not
          # keep the Job from finishing.
          restartPolicy: Always
          resources:
            requests: { memory: 8Gi }
            limits:
              # Request the GPU only here. Requesting it in both containers allocates two GPUs.
              nvidia.com/gpu: 1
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
          # From trainer.Dockerfile. With no tag, Kubernetes would pull it even if the node had it.
          image: opwell-trainer:example
          env:
            - { name: OPWELL_ADDRESS, value: "unix:/run/opwell/opwelld.sock" }
            - { name: OPWELL_WAIT, value: "120" }
          volumeMounts: [{ name: socket, mountPath: /run/opwell }]
      volumes: [{ name: socket, emptyDir: {} }, { name: tmp, emptyDir: {} }]
