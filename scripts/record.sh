#!/usr/bin/env bash
# Records the conformance suite's expected results from TensorFlow Addons; --check only compares.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

need_packages python3-venv:python3
# The last TensorFlow that Addons supports. It needs Python 3.10 or 3.11, and Addons' compiled ops
# do not load with tensorflow-cpu.
need_python_packages .venv-addons tensorflow==2.15.0 tensorflow-addons==0.23.0 scipy
TF_CPP_MIN_LOG_LEVEL=3 PYTHONPATH=client/python \
  .venv-addons/bin/python -W ignore -m tests.conformance.record "$@"
