#!/usr/bin/env bash
# Runs the Python client under wine, with a Windows Python and the Windows wheels, against a daemon
# on this host. Needs the build that scripts/test.sh leaves, and micromamba, mamba or conda.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

python_version=3.11
folder=$PWD/build-windows
daemon=${OPWELL_BIN:-build/bin}/opwelld
[[ -x $daemon ]] || { echo "There is no $daemon; run scripts/test.sh first." >&2; exit 1; }

need_packages wine:wine wine64: python3-venv:python3
if [[ ! -e $folder/python/python.exe ]]; then
  # Neither Debian nor PyPI has a Python for Windows.
  if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "Skipped: it needs micromamba, mamba or conda, to get a Python for Windows." >&2
    exit 0
  fi
  say "Installing Python $python_version for Windows from conda-forge"
  CONDA_SUBDIR=win-64 "$conda" create --yes --quiet --prefix "$folder/python" \
    --override-channels --channel conda-forge "python=$python_version"
fi
rm -rf "$folder/packages" "$folder/source"
# A copy, since pip builds where the source lies.
cp -r client/python "$folder/source"
need_python_packages "$folder/venv" --target "$folder/packages" --no-compile \
  --platform win_amd64 --python-version "$python_version" --only-binary :all: "$folder/source"

log=$folder/opwelld.log
: >"$log"
# It stops when this script ends, and so closes the pipe.
exec 3> >("$daemon" --device cpu --listen 127.0.0.1:0 --stop-with-stdin &>"$log")
for _ in {1..100}; do
  address=$(sed -n 's/.* listening on //p' "$log")
  [[ -z $address ]] || break
  sleep 0.1
done
[[ -n $address ]] || { cat "$log" >&2; exit 1; }

# Microsoft's C runtime, which comes with this Python: NumPy needs functions that wine 8's lacks.
export WINEPREFIX=$folder/wine WINEDEBUG=-all WINEDLLOVERRIDES='ucrtbase=n;mscoree,mshtml='
windows_python() {
  # Python under wine cannot start with a file as its standard input or output.
  : | PYTHONPATH=Z:$folder/packages wine "$folder/python/python.exe" "$@" 2>&1 3>&- | cat
}
say "Testing under $(wine --version 2>/dev/null)"
[[ -d $WINEPREFIX ]] || WINEDLLOVERRIDES='mscoree,mshtml=' wineboot --init &>/dev/null 3>&-
windows_python -c 'import sys, importlib.metadata as m
print(sys.platform, sys.version.split()[0], *(f"{d.name} {d.version}" for d in m.distributions()), sep=", ")'
windows_python tests/client/python/other_system.py "$address"
