#!/usr/bin/env bash
# Builds the HIP modules for NVIDIA cards, through HIP's NVIDIA platform, and puts them in place of a
# bundle's own. `verify.sh --device hip` then tests our HIP calls, though not AMD's runtime.
#
#   scripts/build-hip-on-nvidia.sh [BUNDLE_DIR]
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

need_packages libamdhip64-dev:hip/hip_runtime.h
need_nvcc
build=$PWD/build-hip-on-nvidia
python3 scripts/hip_headers.py "$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v nvcc)" \
  /usr/include "$build/headers"
cmake -S . -B "$build" -G Ninja --log-level=WARNING -DOPWELL_MODULES_ONLY=ON -DOPWELL_CUDA=ON \
  -DOPWELL_HIP=OFF -DCMAKE_CUDA_ARCHITECTURES="${CUDAARCHS:-90}" \
  -DCMAKE_CUDA_FLAGS="-D__HIP_PLATFORM_NVIDIA__ -isystem $build/headers"
cmake --build "$build" --parallel "$(nproc)" --target opwell_cuda opwell_test_cuda
for name in opwell opwell_test; do
  [[ -z ${1:-} ]] || strip -o "$1/lib/opwell/lib${name}_hip.so" "$build/lib/opwell/lib${name}_cuda.so"
done
