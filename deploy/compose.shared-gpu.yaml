# A trainer with an Opwell sidecar on the same NVIDIA card, so that batches stay on the card. The
# trainer's image needs a GPU framework and the Python client:
#
#   TRAINER_IMAGE=my-trainer docker compose -f deploy/compose.shared-gpu.yaml up --exit-code-from trainer

# List every card that the trainer uses. The one sidecar serves them all.
x-gpus: &gpus
  resources:
    reservations:
      devices: [{ driver: nvidia, device_ids: ["0"], capabilities: [gpu] }]
services:
  opwell:
    image: opwell:cuda
    build: { context: .., dockerfile: deploy/Dockerfile, target: cuda }
    pull_policy: build
    deploy: *gpus
    restart: on-failure
    network_mode: none
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    volumes: ["socket:/run/opwell"]
  trainer:
    image: "${TRAINER_IMAGE:?set it to the image of your trainer}"
    deploy: *gpus
    depends_on: { opwell: { condition: service_healthy } }
    group_add: ["10001"]
    environment:
      OPWELL_ADDRESS: unix:/run/opwell/opwelld.sock
      OPWELL_WAIT: "120"
    volumes: ["socket:/run/opwell"]
volumes:
  socket:
