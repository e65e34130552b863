#!/usr/bin/env bash
# Builds the Debian packages and the Python wheel, into build/packages/. Set OPWELL_ALL_GPUS=1 for
# both GPU modules.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

prepare wheel
need_packages dpkg-dev:dpkg-shlibdeps file:file
build release opwell_programs
rm -rf build/packages
cpack --config build/CPackConfig.cmake -B build/packages
# A copy, since pip builds where the source lies.
cp -r client/python build/packages/source
.venv/bin/pip wheel --quiet --no-deps --wheel-dir build/packages build/packages/source
rm -r build/packages/source build/packages/_CPack_Packages
ls -lh build/packages
