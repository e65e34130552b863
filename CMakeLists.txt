cmake_minimum_required(VERSION 3.25)
project(opwell VERSION 0.1.0 LANGUAGES C CXX)

option(OPWELL_BUILD_DAEMON "Build the daemon and the CLI; without it, only the client library"
  ${PROJECT_IS_TOP_LEVEL})
option(OPWELL_MODULES_ONLY "Build only the GPU modules, which need only their compilers" OFF)
option(OPWELL_BUILD_TESTS "Build the tests and benchmarks" ON)
option(OPWELL_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(OPWELL_SANITIZERS "" CACHE STRING "For -fsanitize=, such as address,undefined")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(CompilerSettings)
if(OPWELL_MODULES_ONLY)
  include(GpuModules)
  add_subdirectory(kernels/gpu)
  return()
endif()
include(Dependencies)

add_subdirectory(common)
add_subdirectory(proto)
add_subdirectory(client)
if(NOT OPWELL_BUILD_DAEMON)
  if(PROJECT_IS_TOP_LEVEL)
    include(Install)
  endif()
  return()
endif()

include(GpuModules)
add_subdirectory(codecs)
add_subdirectory(kernels)
add_subdirectory(kernels/gpu)
add_subdirectory(scheduler)
add_subdirectory(server)

# What a user needs, without the tests.
list(TRANSFORM OPWELL_GPU_KINDS PREPEND opwell_ OUTPUT_VARIABLE modules)
add_custom_target(opwell_programs DEPENDS opwelld opwell ${modules})

include(Install)

if(OPWELL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
