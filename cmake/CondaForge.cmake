# A toolchain file: the compiler and libraries that scripts/setup.sh installs from conda-forge, and
# none of the system's. What it builds needs glibc 2.28.
cmake_path(SET OPWELL_CONDA NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../.venv-conda)
set(triple ${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu)

set(CMAKE_C_COMPILER ${OPWELL_CONDA}/bin/${triple}-gcc)
set(CMAKE_CXX_COMPILER ${OPWELL_CONDA}/bin/${triple}-g++)

list(APPEND CMAKE_PREFIX_PATH ${OPWELL_CONDA})
set(CMAKE_FIND_ROOT_PATH ${OPWELL_CONDA} ${OPWELL_CONDA}/${triple}/sysroot)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(ENV{PKG_CONFIG_LIBDIR} ${OPWELL_CONDA}/lib/pkgconfig:${OPWELL_CONDA}/share/pkgconfig)
