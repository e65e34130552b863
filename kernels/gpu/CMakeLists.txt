# The GPU modules. They can be built alone, by another compiler on another system.
file(GLOB op_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ../ops/*/*.cu)
opwell_add_gpu_library(opwell_gpu_kernels copy.cu fft.cu module.cu shareable.cu ${op_sources})
opwell_add_gpu_module(opwell SOURCES ../ops/gpu_kernels.cu LIBRARY opwell_gpu_kernels)
if(OPWELL_BUILD_TESTS)
  opwell_add_gpu_module(opwell_test
    SOURCES ../../tests/support/probe_kernel.cu LIBRARY opwell_gpu_kernels)
endif()
