#!/usr/bin/env bash
# Holds our declarations of nvJPEG to NVIDIA's header and library. It needs no card.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

need_packages g++:c++ python3-venv:python3
need_nvcc
need_python_packages .venv --upgrade --target build/nvjpeg 'cuda-toolkit[nvjpeg]==13.0.*'
nvjpeg=$PWD/build/nvjpeg/nvidia/cu13
PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin nvcc -std=c++20 -I. -I"$nvjpeg/include" \
  tests/kernels/jpeg_library_check.cu -L"$nvjpeg/lib" -l:libnvjpeg.so.13 -o build/nvjpeg/check
LD_LIBRARY_PATH=$nvjpeg/lib build/nvjpeg/check
say "The declarations agree with nvJPEG's"
