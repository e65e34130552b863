#!/usr/bin/env bash
# Builds the CPU image with buildah, and trains the Keras example against it as a sidecar, and against
# a daemon in another network namespace over TLS. Needs root, and the build that scripts/test.sh
# leaves. The image is made from a fresh debootstrap, so no registry is needed.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

((EUID == 0)) || { echo "Containers and namespaces need root." >&2; exit 1; }
need_packages buildah:buildah debootstrap:debootstrap iproute2:ip
need_newest_frameworks
export STORAGE_DRIVER=vfs BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker

if ! buildah inspect --type image localhost/opwell-debian-12 &>/dev/null; then
  say "Making a base image"
  debootstrap --variant=minbase bookworm build-debian12 >/dev/null
  rm -rf build-debian12/{var/cache/apt/archives/*.deb,var/lib/apt/lists/*,usr/share/{doc,info,locale,man}/*}
  base=$(buildah from scratch)
  buildah add --quiet "$base" build-debian12 /
  buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$base"
  buildah commit --quiet --rm "$base" localhost/opwell-debian-12
  rm -rf build-debian12
fi
say "Building the CPU image"
buildah bud --build-arg DEBIAN_12=localhost/opwell-debian-12 -f deploy/Dockerfile --target cpu \
  -t localhost/opwell:cpu .
buildah images localhost/opwell:cpu
OPWELL_TEST_IMAGE=localhost/opwell:cpu .venv-frameworks/bin/pytest --quiet -m slow tests/deploy/test_training.py
