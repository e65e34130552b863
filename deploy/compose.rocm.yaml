# Gives the sidecar of compose.yaml the host's AMD cards. It joins the group that owns them:
#
#   export RENDER_GID=$(stat -c %g /dev/kfd)
services:
  opwell:
    image: opwell:rocm
    build: { target: rocm }
    devices: [/dev/kfd, /dev/dri]
    group_add: ["${RENDER_GID:?set it to the id of the group that owns /dev/kfd}"]
