#!/usr/bin/env bash
# Times each op through opwell.tf beside TensorFlow Addons; --help lists the options. Needs the
# build that scripts/test.sh leaves.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

need_addons
OPWELLD=${OPWELL_BIN:-$PWD/build/bin}/opwelld TF_CPP_MIN_LOG_LEVEL=3 \
  .venv-addons/bin/python -W ignore -m bench.addons "$@"
