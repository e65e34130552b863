#!/usr/bin/env bash
# Installs what is missing, builds Opwell, and has the daemon work on a photograph.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

prepare pillow
build release opwell_programs
say "Running the demo"
OPWELLD=$PWD/build/bin/opwelld .venv/bin/python examples/gallery.py build/demo.png
