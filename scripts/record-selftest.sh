#!/usr/bin/env bash
# Records the answers of `opwell selftest` from the CPU device. Build before, and again after.
set -euo pipefail
cd "$(dirname "$0")/.."

answers=$(OPWELLD=build/bin/opwelld .venv/bin/python -c '
import opwell, subprocess
with opwell.serve("cpu"):
    subprocess.run(["build/bin/opwell", "selftest", "--record"], check=True)')
echo "$answers" >client/cli/selftest_answers.inc
