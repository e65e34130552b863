find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
# Debian's Protobuf has no CMake config, and gRPC's config expects its targets to exist.
find_package(Protobuf MODULE REQUIRED)
find_package(gRPC CONFIG REQUIRED)
# The client library needs no more.
if(NOT OPWELL_BUILD_DAEMON)
  return()
endif()

find_package(spdlog CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(Eigen3 3.4 CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(JPEG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(spng REQUIRED IMPORTED_TARGET spng)
pkg_check_modules(turbojpeg REQUIRED IMPORTED_TARGET libturbojpeg)
# Optional. The sanitizers bring their own malloc.
pkg_check_modules(tcmalloc QUIET IMPORTED_TARGET libtcmalloc_minimal)
