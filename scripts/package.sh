#!/usr/bin/env bash
# Builds the two Python wheels and the Debian packages, into build/packages/.
#
#   scripts/package.sh [wheels | debs]
#
# The daemon's wheel always has the CUDA module, for the cards in CUDAARCHS if that is set.
# OPWELL_ALL_GPUS=1 adds its HIP modules, which needs root, and makes a package of each GPU module.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

# Code runs on the later cards of its major version, and cards after Blackwell compile the PTX.
CUDA_ARCHITECTURES='75-real;80-real;90-real;100-real;120'
# One for each major version of ROCm that Debian has.
ROCM_SUITES=(trixie sid)

make_debs() (
  need_packages "${BUILD_PACKAGES[@]}"
  need_gpu_compilers
  need_packages dpkg-dev:dpkg-shlibdeps file:file
  build release opwell_programs
  cpack --config build/CPackConfig.cmake -B "$work"
  mv "$work"/*.deb build/packages
)

make_wheels() (
  use_conda
  need_python_packages .venv-package auditwheel patchelf
  PATH=$PWD/.venv-package/bin:$PATH
  # The wheel's need of a driver must not depend on the toolkit that is here.
  fetch_nvcc .venv-package
  build conda -DOPWELL_CUDA=ON -DOPWELL_HIP=OFF -DOPWELL_CUDA_COMPILER="$CUDA_HOME/bin/nvcc" \
    -DCMAKE_CUDA_HOST_COMPILER="$(echo "$PWD"/.venv-conda/bin/*-conda-linux-gnu-g++)" \
    -DCMAKE_CUDA_ARCHITECTURES="${CUDAARCHS:-$CUDA_ARCHITECTURES}" opwell_programs
  local suite modules=(build-conda/lib/opwell/libopwell_cuda.so)
  for suite in ${OPWELL_ALL_GPUS:+"${ROCM_SUITES[@]}"}; do
    scripts/build-rocm.sh "$suite"
    modules+=("build-rocm-$suite/lib/opwell/libopwell_hip.so")
  done

  say "Packing the wheels"
  python -m scripts.daemon_wheel "$work/daemon" build-conda/bin/opwell{d,} "${modules[@]}"
  # A copy, since pip builds where the source lies.
  cp -r client/python "$work/client"
  pip wheel --quiet --no-deps --wheel-dir "$work" "$work/client" "$work/daemon"
  mv "$work"/opwell-*.whl build/packages
  auditwheel repair --plat "manylinux_2_28_$(uname -m)" --only-plat --exclude 'libamdhip64.so.*' \
    --wheel-dir build/packages "$work"/opwell_daemon-*.whl
  [[ -z $(find build/packages -name '*.whl' -size +100000000c) ]] ||
    { echo "PyPI takes no file of more than 100 MB." >&2; exit 1; }
)

[[ $# -le 1 && ${1:-} =~ ^(wheels|debs|)$ ]] || { echo "Usage: $0 [wheels | debs]" >&2; exit 2; }
mkdir -p build/packages
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
if [[ ${1:-debs} == debs ]]; then
  rm -f build/packages/*.deb
  make_debs
fi
if [[ ${1:-wheels} == wheels ]]; then
  rm -f build/packages/*.whl
  make_wheels
fi
ls -lh build/packages
