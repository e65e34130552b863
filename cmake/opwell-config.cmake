# For find_package(opwell), which gives the target opwell::client.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(absl CONFIG)
# Debian's Protobuf has no CMake config, and gRPC's config expects its targets to exist.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_dependency(Protobuf MODULE)
endif()
find_dependency(gRPC CONFIG)
include(${CMAKE_CURRENT_LIST_DIR}/opwell-targets.cmake)
