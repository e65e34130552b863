#!/usr/bin/env bash
# The checks that are too slow for CI; docs/development.md describes the stages.
#
#   scripts/check-all.sh [STAGE...]
#
# shellcheck disable=SC2317,SC2329 # The stages are called by name.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

STAGES=(slow soak frameworks windows bundle hip newest wheel record asan fuzz analyze)

stage_slow() {
  build release
  .venv/bin/pytest --quiet -m slow
}

stage_soak() {
  build release opwell_programs opwelld_test
  .venv/bin/python -m tests.soak.soak --seconds 40 --calm 4
}

stage_frameworks() {
  build release
  scripts/test-frameworks.sh --wheel
  .venv-frameworks/bin/pytest --quiet -m slow tests/client/python/frameworks
}

stage_windows() {
  build release opwelld
  scripts/check-windows.sh
}

stage_bundle() {
  need_packages patchelf:patchelf
  build release
  elsewhere=$(mktemp -d)
  trap 'rm -rf "$elsewhere"' EXIT
  deploy/make-bundle.sh build "$elsewhere"
  PYTHON=$PWD/.venv/bin/python "$elsewhere/verify.sh" --device cpu tests
}

# CI compiles the kernels for one card of each vendor. The wheel has NVIDIA's others.
stage_hip() {
  OPWELL_ALL_GPUS=1 need_hipcc
  cmake -S . -B build-modules -G Ninja --log-level=WARNING -DOPWELL_MODULES_ONLY=ON \
    -DOPWELL_BUILD_TESTS=OFF -DOPWELL_CUDA=OFF -DOPWELL_HIP=ON -DOPWELL_WARNINGS_AS_ERRORS=ON
  cmake --build build-modules --parallel "$(job_count)"
}

# The newest compiler and libraries. The wheel is made of the same objects.
stage_newest() {
  update_conda_packages
  use_conda
  build conda -DOPWELL_CUDA=OFF -DOPWELL_HIP=OFF
  run_tests build-conda
}

stage_wheel() {
  scripts/package.sh wheels
  OPWELL_WHEELS=build/packages .venv/bin/pytest --quiet -m slow tests/deploy/test_wheel.py
}

stage_record() { scripts/record.sh --check; }

stage_asan() {
  build asan
  run_tests build-asan
}

stage_fuzz() { scripts/fuzz.sh; }

stage_analyze() {
  build release opwell_programs
  scripts/lint.sh --analyze
}

(($# > 0)) || set -- "${STAGES[@]}"
for stage; do
  declare -F "stage_$stage" >/dev/null ||
    { echo "There is no stage '$stage'. The stages are: ${STAGES[*]}" >&2; exit 2; }
done
prepare -r requirements-dev.txt
trap 'echo "The stage $1 failed. To go on from there: scripts/check-all.sh $*" >&2' ERR
while (($# > 0)); do
  say "Stage $1"
  SECONDS=0
  ("stage_$1")
  say "Stage $1 passed in $SECONDS s"
  shift
done
