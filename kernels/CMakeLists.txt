add_library(opwell_kernels_core STATIC core/attrs.cc core/op.cc core/stacks.cc)
target_link_libraries(opwell_kernels_core PUBLIC opwell_common absl::inlined_vector)

add_library(opwell_cpu STATIC
  cpu/cpu_device.cc cpu/cpu_quota.cc cpu/fft.cc cpu/interruption.cc cpu/mirror.cc cpu/thread_pool.cc)
target_link_libraries(opwell_cpu PUBLIC opwell_kernels_core hwy::hwy Threads::Threads
  PRIVATE Eigen3::Eigen)
target_compile_definitions(opwell_cpu PRIVATE EIGEN_MPL2_ONLY)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # Without this, each complex product is checked for a NaN that could be made an infinity.
  set_source_files_properties(cpu/fft.cc PROPERTIES COMPILE_OPTIONS "-fcx-limited-range;$<$<CONFIG:Release>:-O3>")
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Each vector target compiles every kernel once more. These leave AVX-512, AVX2 and plain C++.
  set(disabled "(HWY_SSSE3|HWY_SSE4)")
  if(hwy_VERSION VERSION_GREATER 1.0.3)
    set(disabled "~(HWY_AVX3|HWY_AVX2|HWY_EMU128|HWY_SCALAR)")
  endif()
  target_compile_definitions(opwell_cpu PUBLIC "HWY_DISABLED_TARGETS=${disabled}")
else()
  # The kernels keep vectors in structs, which scalable vectors do not allow.
  target_compile_definitions(opwell_cpu PUBLIC
    "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
endif()

add_library(opwell_gpu_loader STATIC gpu/architecture.cc gpu/gpu_device.cc gpu/gpu_stream.cc)
target_link_libraries(opwell_gpu_loader PUBLIC opwell_kernels_core
  PRIVATE opwell_source_hash ${CMAKE_DL_LIBS})

file(GLOB_RECURSE op_sources CONFIGURE_DEPENDS epilogue/*.cc ops/*.cc)
add_library(opwell_ops STATIC ${op_sources})
target_link_libraries(opwell_ops PUBLIC opwell_kernels_core
  PRIVATE opwell_codecs opwell_cpu Eigen3::Eigen hwy::hwy_contrib)
# Nothing reads the floating-point flags, and keeping them exact stops loops from vectorising.
target_compile_options(opwell_ops PRIVATE $<$<CONFIG:Release>:-O3> -fno-trapping-math)
target_compile_definitions(opwell_ops PRIVATE EIGEN_MPL2_ONLY)
