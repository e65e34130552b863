#!/usr/bin/env bash
# The checks that are too slow for CI; docs/development.md lists them.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

prepare -r requirements-dev.txt
need_packages patchelf:patchelf
build release
.venv/bin/pytest --quiet -m slow
.venv/bin/python -m tests.soak.soak --seconds 40 --calm 4
scripts/test-frameworks.sh --wheel
.venv-frameworks/bin/pytest --quiet -m slow tests/client/python/frameworks
scripts/check-windows.sh
elsewhere=$(mktemp -d)
trap 'rm -rf "$elsewhere"' EXIT
deploy/make-bundle.sh build "$elsewhere"
PYTHON=$PWD/.venv/bin/python "$elsewhere/verify.sh" --device cpu tests

# CI compiles the kernels for only one card of each vendor.
OPWELL_ALL_GPUS=1 need_gpu_compilers
cmake -S . -B build-modules -G Ninja -DOPWELL_MODULES_ONLY=ON -DOPWELL_BUILD_TESTS=OFF \
  -DOPWELL_CUDA=ON -DOPWELL_HIP=ON -DOPWELL_WARNINGS_AS_ERRORS=ON
cmake --build build-modules --parallel "$(job_count)"

# The newest compiler, gRPC, protobuf, abseil and Eigen, and then the wheel that is made of them.
(
  rm -rf .venv-conda build-conda
  use_conda
  build conda -DOPWELL_CUDA=OFF -DOPWELL_HIP=OFF -DOPWELL_WARNINGS_AS_ERRORS=ON
  run_tests build-conda
)
scripts/package.sh wheels
OPWELL_WHEELS=build/packages .venv/bin/pytest --quiet -m slow tests/deploy/test_wheel.py

scripts/record.sh --check
build asan
run_tests build-asan
scripts/fuzz.sh
scripts/lint.sh --analyze
say "Every check passed"
