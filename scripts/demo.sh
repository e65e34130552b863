#!/usr/bin/env bash
# Installs what is missing, builds Opwell, and has the daemon warp a photograph.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

prepare pillow
build release opwell_programs
say "Running the demo"
OPWELLD=$PWD/build/bin/opwelld .venv/bin/python examples/warp_gallery.py build/demo.png
