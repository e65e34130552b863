set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# Only the kernels gain from -O3, and they ask for it.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# The daemon looks for its modules in ../lib/opwell from its own folder.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(OPWELL_MODULE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/opwell)

find_program(OPWELL_CCACHE ccache)
if(OPWELL_CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${OPWELL_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${OPWELL_CCACHE})
endif()

# A fused multiply-add rounds differently, and results must agree to the bit on every device.
set(OPWELL_CXX_OPTIONS -ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow
    -Wno-missing-field-initializers)
if(OPWELL_WARNINGS_AS_ERRORS)
  list(APPEND OPWELL_CXX_OPTIONS -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${OPWELL_CXX_OPTIONS}>")
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC 12 raises these falsely inside std::string and its own AVX-512 headers.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict;-Wno-maybe-uninitialized>")
endif()

if(OPWELL_SANITIZERS)
  add_compile_options(-fsanitize=${OPWELL_SANITIZERS} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${OPWELL_SANITIZERS})
endif()
