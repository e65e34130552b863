#!/usr/bin/env bash
# Installs what is missing, builds Opwell, and runs the tests on every device that is here.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

prepare -r requirements-dev.txt
build release
run_tests build
