#!/usr/bin/env bash
# Runs the tests of the scheduler and of region lifetimes under ThreadSanitizer. That is only code
# that runs without gRPC: the system's is not instrumented, so its locking is invisible.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

need_build_packages
build tsan opwell_unit_tests
build-tsan/bin/opwell_unit_tests --gtest_brief=1 --gtest_repeat=5
