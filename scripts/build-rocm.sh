#!/usr/bin/env bash
# Builds the HIP module for gfx908, gfx90a, gfx942, gfx1030 and gfx1100, as
# build-rocm/lib/opwell/libopwell_hip.so, and checks it against hipFFT.
#
# Debian 12's HIP is too old for that, so as root it makes a Debian 13 chroot in build-debian13/.
# With --here it builds on this system, which must be Debian 13.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

if [[ ${1:-} != --here ]]; then
  ((EUID == 0)) || { echo "A chroot needs root." >&2; exit 1; }
  need_packages debootstrap:debootstrap
  [[ -e build-debian13/etc/debian_version ]] || debootstrap --variant=minbase trixie build-debian13
  mkdir -p build-debian13/source
  # The mounts end with this namespace.
  exec unshare --mount sh -c 'mount --bind . build-debian13/source &&
    mount -t proc proc build-debian13/proc && chroot build-debian13 /source/scripts/build-rocm.sh --here'
fi

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
  cmake g++ hipcc libamdhip64-dev libhipfft-dev ninja-build >/dev/null
cmake -S . -B build-rocm -G Ninja -DOPWELL_MODULES_ONLY=ON -DOPWELL_CUDA=OFF -DOPWELL_HIP=ON \
  -DOPWELL_HIP_ARCHITECTURES='gfx908;gfx90a;gfx942;gfx1030;gfx1100'
cmake --build build-rocm --parallel "$(nproc)"
hipcc -x hip -std=c++20 --offload-arch=gfx90a -I. -Icommon/include tests/kernels/fft_library_check.cu \
  -lhipfft -ldl -o build-rocm/fft_library_check
build-rocm/fft_library_check build-rocm/lib/opwell/libopwell_hip.so
