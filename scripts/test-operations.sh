#!/usr/bin/env bash
# Runs the tests that need other projects' programs: Triton's client and perf_analyzer, promtool,
# grpcurl, Helm and Compose. Needs the build that scripts/test.sh leaves.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

need_tools grpcurl:grpcurl helm:kubernetes-helm docker-compose:docker-compose || true
# Unpacked and not installed, which would start a server.
PATH=$PATH:$PWD/build/promtool/usr/bin
if ! command -v promtool >/dev/null && is_debian_12; then
  mkdir -p build/promtool
  as_root apt-get update -qq
  (cd build/promtool && apt-get download -qq prometheus && dpkg -x prometheus_*.deb .)
fi
# Apart, since it pins gRPC and protobuf.
need_python_packages .venv-triton 'tritonclient[grpc]' -e client/python -r requirements-dev.txt
# Later clients no longer carry perf_analyzer. It links CUDA's runtime, though it needs no card.
if ! command -v perf_analyzer >/dev/null && is_debian_12; then
  need_packages libb64-0d:
  need_python_packages .venv-triton --no-deps --upgrade --target build/perf-analyzer \
    tritonclient==2.51.0 nvidia-cuda-runtime-cu12
  PATH=$PATH:$PWD/build/perf-analyzer/bin
  export LD_LIBRARY_PATH=$PWD/build/perf-analyzer/nvidia/cuda_runtime/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
fi
.venv-triton/bin/pytest --quiet --device cpu tests/server -k 'inference or promtool or grpcurl'
.venv-triton/bin/pytest --quiet tests/deploy/test_manifests.py
