#!/usr/bin/env bash
# Regenerates the Python messages, into the package or into the folder given.
#
# They are checked in, so that installing the client needs no protoc. Use protoc 3.21 (Debian 12's):
# newer ones add a runtime version check, which would tie the client to one TensorFlow.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
out=${1:-$root/client/python}
protoc -I "$root/proto" --python_out="$out" --pyi_out="$out" opwell/v1/opwell.proto
