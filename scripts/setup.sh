# shellcheck shell=bash
# Sourced by the other scripts: installs what they need, and builds.
#
# OPWELL_ALL_GPUS=1 gets both GPU compilers and builds both modules, whatever cards are here.
# OPWELL_ONE_TARGET=1, with that, builds each module for one kind of card, in a third of the time.
# OPWELL_CONDA=1 takes the compiler and libraries from conda-forge, whatever the system has.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
PATH=$PATH:$PWD/.venv-tools/bin:$PWD/.venv-conda-installer/bin

# Debian's and Ubuntu's names, each with a command or a header by which to find it on another system.
BUILD_PACKAGES=(
  g++:c++ cmake:cmake ninja-build:ninja pkg-config:pkg-config ccache: python3-venv:python3
  protobuf-compiler:protoc protobuf-compiler-grpc:grpc_cpp_plugin
  libprotobuf-dev:google/protobuf/message.h libgrpc++-dev:grpcpp/grpcpp.h
  libabsl-dev:absl/status/status.h libspdlog-dev:spdlog/spdlog.h libhwy-dev:hwy/highway.h
  libcli11-dev:CLI/CLI.hpp nlohmann-json3-dev:nlohmann/json.hpp
  zlib1g-dev:zlib.h libturbojpeg0-dev:turbojpeg.h libgtest-dev:gtest/gtest.h
  libgmock-dev:gmock/gmock.h libeigen3-dev:eigen3/Eigen/Core
  prometheus-cpp-dev:prometheus/exposer.h libcivetweb-dev: libcurl4-openssl-dev:
  openssl:openssl libssl-dev:openssl/pem.h libjpeg-dev:jconfig.h libgoogle-perftools-dev:
  libboost-context-dev:boost/context/fiber.hpp libpng-dev:png.h libwebp-dev:webp/decode.h
  libgif-dev:gif_lib.h libtiff-dev:tiffio.h libavif-dev:
  liblcms2-dev:
)
CONDA_PLATFORM=linux-$(uname -m | sed s/x86_//)
# The same from conda-forge, at their newest. nvcc 13.0 takes no GCC after 15.
CONDA_PACKAGES=(
  "gxx_$CONDA_PLATFORM=15" "sysroot_$CONDA_PLATFORM=2.28" cmake ninja
  pkg-config ccache python=3.12 libgrpc libprotobuf libabseil spdlog libhwy cli11 nlohmann_json zlib
  libjpeg-turbo gtest gmock eigen prometheus-cpp openssl gperftools libboost-devel libpng
  libwebp-base giflib libtiff libavif lcms2
)
HIP_PACKAGES=(hipcc:hipcc libamdhip64-dev:)
CUDA_WHEELS=('cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]==13.0.*')

say() { printf '\n== %s\n' "$*"; }

is_debian_12() { grep -qsx 'ID=debian' /etc/os-release && grep -qsx 'VERSION_ID="12"' /etc/os-release; }

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

# Whether apt has all of BUILD_PACKAGES, and new enough. Debian's testing and sid have no number.
apt_is_recent() (
  # shellcheck source=/dev/null
  source /etc/os-release 2>/dev/null || exit
  case ${ID:-} in
    debian) ((${VERSION_ID:-99} >= 12)) ;;
    ubuntu) ((${VERSION_ID%.*} >= 24)) ;;
    *) false ;;
  esac
)

is_present() {
  if has_apt; then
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
  if ! has_apt; then
    echo "These are missing. Install your system's equivalents of the Debian packages:" >&2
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

find_conda() { command -v micromamba || command -v mamba || command -v conda; }

# conda_install FOLDER PACKAGE...
conda_install() {
  local folder=$1 verb=create said
  shift
  say "Installing into $folder from conda-forge: $*"
  [[ ! -d $folder/conda-meta ]] || verb=install
  # With --quiet, micromamba would not say why it failed.
  said=$("$(find_conda)" $verb --yes --prefix "$PWD/$folder" --override-channels -c conda-forge \
    "$@" 2>&1) || { tail -n 40 <<<"$said" >&2; exit 1; }
}

# need_tools COMMAND:PACKAGE...: programs that Debian lacks, from conda-forge. Fails if some are
# missing and there is nothing to install them with.
need_tools() {
  local tool missing=()
  for tool; do command -v "${tool%%:*}" >/dev/null || missing+=("${tool#*:}"); done
  ((${#missing[@]} > 0)) || return 0
  if ! find_conda >/dev/null; then
    say "Skipped: what needs ${missing[*]}. Install that, or micromamba"
    return 1
  fi
  conda_install .venv-tools "${missing[@]}"
}

need_micromamba() {
  find_conda >/dev/null && return
  local url=https://github.com/mamba-org/micromamba-releases/releases/latest/download
  local program=.venv-conda-installer/bin/micromamba
  command -v curl >/dev/null || need_packages curl:curl ca-certificates:
  say "Downloading micromamba from $url"
  curl --fail --silent --show-error --location --create-dirs --output $program.part \
    "$url/micromamba-$CONDA_PLATFORM" ||
    { echo "Install micromamba, mamba or conda, and run this again." >&2; exit 1; }
  chmod +x $program.part
  mv $program.part $program
}

# Makes .venv-conda, which cmake/CondaForge.cmake builds with. It is made afresh when the list has
# changed, or when it has been deleted to get newer versions.
need_conda_packages() {
  [[ $(cat .venv-conda/requested 2>/dev/null) != "${CONDA_PACKAGES[*]}" ]] || return 0
  need_micromamba
  rm -rf .venv-conda
  CONDA_OVERRIDE_GLIBC=2.28 conda_install .venv-conda "${CONDA_PACKAGES[@]}"
  echo "${CONDA_PACKAGES[*]}" >.venv-conda/requested
}

# A package's files keep the dates of its own build, so ninja would not notice a new version.
update_conda_packages() {
  local before
  before=$(echo .venv-conda/conda-meta/*.json)
  rm -f .venv-conda/requested
  need_conda_packages
  [[ $(echo .venv-conda/conda-meta/*.json) == "$before" ]] || rm -rf build-conda
}

# From here on, this shell builds with conda-forge's compiler and libraries.
use_conda() {
  need_conda_packages
  export PATH=$PWD/.venv-conda/bin:$PATH CMAKE_TOOLCHAIN_FILE=$PWD/cmake/CondaForge.cmake
}

# Prints why this system's own packages will not do, if they will not.
why_conda() {
  local package missing=()
  if [[ -n ${OPWELL_CONDA:-} ]]; then
    echo "OPWELL_CONDA is set"
  elif apt_is_recent; then
    return
  elif grep -qs '^CMAKE_TOOLCHAIN_FILE.*CondaForge' build/CMakeCache.txt; then
    echo "build/ was made that way"
  elif command -v c++ >/dev/null &&
    ! c++ -E -x c++ - <<<$'#if __GNUC__ < 12 && __clang_major__ < 14\n#error\n#endif' &>/dev/null; then
    echo "$(command -v c++) is too old; Opwell needs GCC 12 or Clang 14"
  else
    for package in "${BUILD_PACKAGES[@]}"; do is_present "$package" || missing+=("${package%%:*}"); done
    ((${#missing[@]} <= 5)) || missing=("${missing[@]:0:4}" "and $((${#missing[@]} - 4)) more")
    ((${#missing[@]} == 0)) || echo "this system lacks ${missing[*]}"
  fi
}

need_build_packages() {
  local why
  why=$(why_conda)
  [[ -n $why ]] || { need_packages "${BUILD_PACKAGES[@]}"; return; }
  say "Using the compiler and libraries of conda-forge, since $why"
  use_conda
}

find_compiler() { PATH=${2:+$2/bin:}$PATH:$3/bin command -v "$1"; }

# fetch_nvcc VENV
fetch_nvcc() {
  need_python_packages "$1" "${CUDA_WHEELS[@]}"
  CUDA_HOME=$(echo "$PWD/$1"/lib/python3.*[0-9][0-9]/site-packages/nvidia/cu13)
  export CUDA_HOME
  # Where nvcc looks for the runtime.
  ln -sfn lib "$CUDA_HOME/lib64"
}

need_nvcc() {
  local nvcc
  if nvcc=$(find_compiler nvcc "${CUDA_HOME:-}" /usr/local/cuda); then
    [[ $("$nvcc" --version) =~ release\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 12)) && return
    say "Passing over $nvcc, which is older than CUDA 12"
  fi
  fetch_nvcc .venv
}

need_hipcc() {
  if [[ -n ${OPWELL_ALL_GPUS:-} || -e /dev/kfd ]] &&
    ! find_compiler hipcc "${ROCM_PATH:-}" /opt/rocm >/dev/null; then
    if apt_is_recent; then
      need_packages "${HIP_PACKAGES[@]}"
    else
      say "There is no hipcc. To use an AMD card, install ROCm and run this again"
    fi
  fi
}

need_gpu_compilers() {
  need_hipcc
  if [[ -n ${OPWELL_ALL_GPUS:-} ]] || nvidia-smi -L &>/dev/null; then need_nvcc; fi
}

# prepare [PIP_ARGUMENT...]: leaves the client in .venv, and the compilers and libraries in place.
prepare() {
  need_build_packages
  need_python_packages .venv -e client/python "$@"
  need_gpu_compilers
}

# A compile job may take 2 GB.
job_count() {
  local jobs=$(($(awk '/^MemAvailable/ { print $2 }' /proc/meminfo) / 2000000))
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((jobs < 1 ? 1 : jobs > $(nproc) ? $(nproc) : jobs))}"
}

# build PRESET [-DOPTION=VALUE...] [TARGET...]
build() {
  local preset=$1 argument options=() targets=()
  shift
  if [[ -n ${OPWELL_ALL_GPUS:-} && $preset == release ]]; then
    options=(-DOPWELL_CUDA=ON -DOPWELL_HIP=ON -DOPWELL_WARNINGS_AS_ERRORS=ON)
    [[ -z ${OPWELL_ONE_TARGET:-} ]] ||
      options+=(-DCMAKE_CUDA_ARCHITECTURES=90 -DOPWELL_HIP_ARCHITECTURES=gfx90a)
  fi
  for argument; do
    if [[ $argument == -D* ]]; then options+=("$argument"); else targets+=(--target "$argument"); fi
  done
  say "Building ($preset); the first time takes a few minutes"
  cmake --preset "$preset" --log-level=WARNING "${options[@]}" >/dev/null
  cmake --build --preset "$preset" --parallel "$(job_count)" "${targets[@]}"
}

# run_tests BUILD_DIR
run_tests() {
  say "Testing $1"
  ctest --test-dir "$1" --output-on-failure --progress
  OPWELL_BIN=$PWD/$1/bin .venv/bin/pytest --quiet
}
