#!/usr/bin/env bash
# Records the conformance suite's expected results from TensorFlow Addons; --check only compares.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

need_addons
TF_CPP_MIN_LOG_LEVEL=3 .venv-addons/bin/python -W ignore -m tests.conformance.record "$@"
