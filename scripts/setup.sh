# shellcheck shell=bash
# Sourced by the other scripts: installs what they need, and builds.
#
# OPWELL_ALL_GPUS=1 gets both GPU compilers and builds both modules, whatever cards are here.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
PATH=$PATH:$PWD/.venv-tools/bin

# Debian 12's names, each with a command or a header by which to find it on another system.
BUILD_PACKAGES=(
  g++:c++ cmake:cmake ninja-build:ninja pkg-config:pkg-config ccache: python3-venv:python3
  protobuf-compiler:protoc protobuf-compiler-grpc:grpc_cpp_plugin
  libprotobuf-dev:google/protobuf/message.h libgrpc++-dev:grpcpp/grpcpp.h
  libabsl-dev:absl/status/status.h libspdlog-dev:spdlog/spdlog.h libhwy-dev:hwy/highway.h
  libcli11-dev:CLI/CLI.hpp nlohmann-json3-dev:nlohmann/json.hpp libspng-dev:spng.h
  zlib1g-dev:zlib.h libturbojpeg0-dev:turbojpeg.h libgtest-dev:gtest/gtest.h
  libgmock-dev:gmock/gmock.h libeigen3-dev:eigen3/Eigen/Core
  prometheus-cpp-dev:prometheus/exposer.h libcivetweb-dev: libcurl4-openssl-dev:
  openssl:openssl libssl-dev:openssl/pem.h libjpeg62-turbo-dev:jconfig.h libgoogle-perftools-dev:
  libboost-context-dev:boost/context/fiber.hpp libpng-dev:png.h libwebp-dev:webp/decode.h
  libgif-dev:gif_lib.h libtiff-dev:tiffio.h libstb-dev:stb/stb_image.h libavif-dev:
  liblcms2-dev:
)
HIP_PACKAGES=(hipcc:hipcc rocm-device-libs: libamdhip64-dev:)
CUDA_WHEELS=('cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]==13.0.*')

say() { printf '\n== %s\n' "$*"; }

is_debian_12() { grep -qsx 'ID=debian' /etc/os-release && grep -qsx 'VERSION_ID="12"' /etc/os-release; }

is_present() {
  if is_debian_12; then
    [[ $(dpkg-query -W -f '${db:Status-Status}' "${1%%:*}" 2>/dev/null) == installed ]]
  else
    case ${1#*:} in
      '') true ;;
      */* | *.h) c++ -E -x c++ - <<<"#if !__has_include(<${1#*:}>)"$'\n#error\n#endif' &>/dev/null ;;
      *) command -v "${1#*:}" >/dev/null ;;
    esac
  fi
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    command -v sudo >/dev/null || { echo "That needs root, and there is no sudo." >&2; exit 1; }
    sudo "$@"
  fi
}

# need_packages NAME:SIGN...
need_packages() {
  local package missing=()
  for package; do is_present "$package" || missing+=("${package%%:*}"); done
  ((${#missing[@]} > 0)) || return 0
  if ! is_debian_12; then
    echo "These are missing. Install your system's equivalents of the Debian 12 packages:" >&2
    printf '  %s\n' "${missing[@]}" >&2
    exit 1
  fi
  say "Installing with apt: ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# need_python_packages VENV PIP_ARGUMENT...
need_python_packages() {
  local venv=$1
  shift
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  say "Installing into $venv with pip: $*"
  "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
}

# Apart from .venv, since PyTorch pins other CUDA packages than the build may have put there.
need_newest_frameworks() {
  need_packages python3-venv:python3
  need_python_packages .venv-frameworks --upgrade tensorflow-cpu torch torchvision jax \
    transformers timm -e client/python -r requirements-dev.txt
}

# The last TensorFlow that Addons supports. It needs Python 3.10 or 3.11, and Addons' compiled ops
# do not load with tensorflow-cpu.
need_addons() {
  need_packages python3-venv:python3
  need_python_packages .venv-addons tensorflow==2.15.0 tensorflow-addons==0.23.0 \
    -e client/python -r requirements-dev.txt
}

# need_tools COMMAND:PACKAGE...: programs that Debian lacks, from conda-forge. Fails if some are
# missing and there is nothing to install them with.
need_tools() {
  local tool conda missing=() verb=create
  for tool; do command -v "${tool%%:*}" >/dev/null || missing+=("${tool#*:}"); done
  ((${#missing[@]} > 0)) || return 0
  if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    say "Skipped: what needs ${missing[*]}. Install that, or micromamba"
    return 1
  fi
  say "Installing into .venv-tools from conda-forge: ${missing[*]}"
  [[ ! -d .venv-tools/conda-meta ]] || verb=install
  "$conda" $verb --quiet --yes --prefix "$PWD/.venv-tools" --override-channels -c conda-forge \
    "${missing[@]}" >/dev/null || exit
}

has_compiler() { PATH=$PATH:${2:-}/bin:$3/bin command -v "$1" >/dev/null; }

need_nvcc() {
  has_compiler nvcc "${CUDA_HOME:-}" /usr/local/cuda && return
  need_python_packages .venv "${CUDA_WHEELS[@]}"
  CUDA_HOME=$(echo "$PWD"/.venv/lib/python3*/site-packages/nvidia/cu13)
  export CUDA_HOME
  # Where nvcc looks for the runtime.
  ln -sfn lib "$CUDA_HOME/lib64"
}

need_gpu_compilers() {
  if [[ -n ${OPWELL_ALL_GPUS:-} || -e /dev/kfd ]] && ! has_compiler hipcc "${ROCM_PATH:-}" /opt/rocm; then
    need_packages "${HIP_PACKAGES[@]}"
  fi
  if [[ -n ${OPWELL_ALL_GPUS:-} ]] || nvidia-smi -L &>/dev/null; then need_nvcc; fi
}

# prepare [PIP_ARGUMENT...]: leaves the client in .venv, and the compilers and libraries in place.
prepare() {
  need_packages "${BUILD_PACKAGES[@]}"
  need_python_packages .venv -e client/python "$@"
  need_gpu_compilers
}

# build PRESET [TARGET...]
build() {
  local preset=$1 options=() targets=()
  shift
  (($# == 0)) || targets=(--target "$@")
  if [[ -n ${OPWELL_ALL_GPUS:-} && $preset == release ]]; then
    options=(-DOPWELL_CUDA=ON -DOPWELL_HIP=ON -DOPWELL_WARNINGS_AS_ERRORS=ON)
  fi
  # A compile job may take 2 GB.
  local jobs=$(($(awk '/^MemAvailable/ { print $2 }' /proc/meminfo) / 2000000))
  jobs=$((jobs < 1 ? 1 : jobs > $(nproc) ? $(nproc) : jobs))
  say "Building ($preset); the first time takes a few minutes"
  cmake --preset "$preset" --log-level=WARNING "${options[@]}" >/dev/null
  cmake --build --preset "$preset" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$jobs}" "${targets[@]}"
}

# run_tests BUILD_DIR
run_tests() {
  say "Testing $1"
  ctest --test-dir "$1" --output-on-failure --progress
  OPWELL_BIN=$PWD/$1/bin .venv/bin/pytest --quiet
}
