# A trainer with an Opwell sidecar:  docker compose -f deploy/compose.yaml up --exit-code-from trainer
# For a GPU, add `-f deploy/compose.cuda.yaml` or `-f deploy/compose.rocm.yaml`. To share the trainer's
# card, see compose.shared-gpu.yaml.
services:
  opwell:
    image: "opwell:${OPWELL_IMAGE:-cpu}"
    build: { context: .., dockerfile: deploy/Dockerfile, target: "${OPWELL_IMAGE:-cpu}" }
    pull_policy: build
    restart: on-failure
    network_mode: none
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    volumes: ["socket:/run/opwell"]
  trainer:
    image: opwell-trainer:example
    build: { context: .., dockerfile: deploy/trainer.Dockerfile }
    pull_policy: build
    depends_on: { opwell: { condition: service_healthy } }
    group_add: ["10001"]
    environment:
      OPWELL_ADDRESS: unix:/run/opwell/opwelld.sock
      OPWELL_WAIT: "120"
    volumes: ["socket:/run/opwell"]
volumes:
  socket:
