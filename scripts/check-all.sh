#!/usr/bin/env bash
# The checks that are too slow for CI: the whole suite under sanitizers, the recorded results against
# TensorFlow Addons, the wheel on two TensorFlows, and the bundle away from the build.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

prepare -r requirements-dev.txt
build asan
run_tests build-asan
scripts/fuzz.sh

scripts/record.sh --check

need_packages patchelf:patchelf
build release
scripts/lint.sh --analyze
.venv/bin/pytest --quiet -m slow
.venv/bin/python -m tests.soak.soak --seconds 40 --calm 4
scripts/test-frameworks.sh --wheel
scripts/check-windows.sh
elsewhere=$(mktemp -d)
trap 'rm -rf "$elsewhere"' EXIT
deploy/make-bundle.sh build "$elsewhere"
PYTHON=$PWD/.venv/bin/python "$elsewhere/verify.sh" --device cpu tests
say "Every check passed"
