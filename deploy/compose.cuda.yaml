# Gives the sidecar of compose.yaml an NVIDIA card.
services:
  opwell:
    image: opwell:cuda
    build: { target: cuda }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]
