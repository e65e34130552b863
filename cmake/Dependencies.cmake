# Some libraries' configs ask for this. Left to them, it would take effect at the second configure,
# and everything would be compiled again.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
# Debian's Protobuf has no CMake config, and gRPC's config expects its targets to exist.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED)
# The client library needs no more.
if(NOT OPWELL_BUILD_DAEMON)
  return()
endif()

find_package(spdlog CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
# Asked for 3.4, Eigen 5 calls itself incompatible.
find_package(Eigen3 CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG 1.6 REQUIRED)
find_package(GIF 5 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(tiff REQUIRED IMPORTED_TARGET libtiff-4>=4.5)
pkg_check_modules(webp REQUIRED IMPORTED_TARGET libwebp)
# Optional. Without it, AVIF files are refused.
pkg_check_modules(avif IMPORTED_TARGET libavif>=0.11)
pkg_check_modules(turbojpeg REQUIRED IMPORTED_TARGET libturbojpeg)
# Optional. The sanitizers bring their own malloc.
pkg_check_modules(tcmalloc QUIET IMPORTED_TARGET libtcmalloc_minimal)
