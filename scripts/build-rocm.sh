#!/usr/bin/env bash
# Builds the HIP module alone, and checks it against hipFFT. It is for every card that the version of
# ROCm knows, or for those in OPWELL_HIP_ARCHITECTURES.
#
#   scripts/build-rocm.sh --here    with this system's ROCm, in build-rocm/
#   scripts/build-rocm.sh [SUITE]   with that Debian suite's (sid by default), in build-rocm-SUITE/
#
# A suite's module is for the daemon's wheel, so it needs only glibc 2.28. It is built in a chroot,
# which needs root.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

if [[ ${1:-} != --here ]]; then
  suite=${1:-sid}
  root=build-debian-$suite
  ((EUID == 0)) || { echo "A chroot needs root." >&2; exit 1; }
  need_packages debootstrap:debootstrap
  [[ -e $root/etc/debian_version && ! -e $root/debootstrap ]] ||
    debootstrap --variant=minbase "$suite" "$root"
  # Its apt downloads as the host's does, which may use a proxy or a snapshot of the archive.
  apt-config dump | sed -nE '/^Acquire::(.*Proxy|Check-)/p' >"$root/etc/apt/apt.conf.d/host"
  use_conda
  mkdir -p "$root$PWD"
  # The mounts end with this namespace.
  # shellcheck disable=SC2016
  exec unshare --mount sh -c 'mount --bind . "$0$PWD" && mount -t proc proc "$0/proc" &&
    exec chroot "$0" "$@"' "$root" "$PWD/scripts/build-rocm.sh" --here "build-rocm-$suite"
fi

folder=${2:-build-rocm}
find_compiler hipcc "${ROCM_PATH:-}" /opt/rocm >/dev/null ||
  need_packages hipcc:hipcc libamdhip64-dev: libhipfft-dev:
need_packages g++:c++ cmake:cmake ninja-build:ninja
cmake -S . -B "$folder" -G Ninja -DOPWELL_MODULES_ONLY=ON -DOPWELL_BUILD_TESTS=OFF -DOPWELL_CUDA=OFF \
  -DOPWELL_HIP=ON -DOPWELL_HIP_ARCHITECTURES="${OPWELL_HIP_ARCHITECTURES:-}"
cmake --build "$folder" --parallel "$(job_count)"
"$(find_compiler hipcc "${ROCM_PATH:-}" /opt/rocm)" -x hip -std=c++20 --offload-arch=gfx90a -I. \
  -Icommon/include tests/kernels/fft_library_check.cu -lhipfft -ldl -o "$folder/fft_library_check"
"$folder/fft_library_check" "$folder/lib/opwell/libopwell_hip.so"
