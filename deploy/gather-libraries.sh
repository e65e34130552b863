#!/usr/bin/env bash
# Copies what the programs in FOLDER/bin need into FOLDER/lib, and strips them. They then run on any
# Linux with a glibc and libstdc++ at least as new as this one's. Needs patchelf.
set -euo pipefail
folder=${1:?usage: gather-libraries.sh FOLDER}
shopt -s nullglob

mkdir -p "$folder/lib"
# The GPU runtimes are the host's: CUDA's is linked in, and HIP's comes with its driver.
ldd "$folder"/bin/* | awk '$2 == "=>" { print $3 }' | sort -u |
  grep -Ev '/lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s)\.so' | xargs cp -L -t "$folder/lib"
strip --strip-unneeded "$folder"/bin/* "$folder"/lib/opwell/*.so
# A library's own path is the only one that is searched for what that library needs.
# shellcheck disable=SC2016
for file in "$folder"/bin/* "$folder"/lib/*.so*; do patchelf --set-rpath '$ORIGIN/../lib' "$file"; done
