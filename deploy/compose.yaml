# A trainer with an Opwell sidecar:  docker compose -f deploy/compose.yaml up --exit-code-from trainer
# For an NVIDIA card, set OPWELL_IMAGE=cuda and add `gpus: all` to the daemon. To share the trainer's
# card, see compose.shared-gpu.yaml.
services:
  opwell:
    build: { context: .., dockerfile: deploy/Dockerfile, target: "${OPWELL_IMAGE:-cpu}" }
    restart: on-failure
    network_mode: none
    read_only: true
    cap_drop: [ALL]
    volumes: ["socket:/run/opwell"]
  trainer:
    build: { context: .., dockerfile: deploy/trainer.Dockerfile }
    depends_on: { opwell: { condition: service_healthy } }
    group_add: ["10001"]
    environment:
      OPWELL_ADDRESS: unix:/run/opwell/opwelld.sock
      OPWELL_WAIT: "120"
    volumes: ["socket:/run/opwell"]
volumes:
  socket:
