# The emulated GPU: the GPU sources, built by the host's compiler for opwelld_test.
find_package(Boost CONFIG REQUIRED COMPONENTS context)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

add_library(opwell_emulator STATIC cuda.cc cuda_runtime.cc fiber.cc grid.cc memory.cc)
target_include_directories(opwell_emulator PUBLIC ${OPWELL_GPU_INCLUDES})
target_link_libraries(opwell_emulator PRIVATE Boost::context)
target_link_options(opwell_emulator
  INTERFACE LINKER:-T,${CMAKE_CURRENT_SOURCE_DIR}/shared_memory.ld)

function(opwell_emulate target)
  target_sources(${target} PRIVATE ${ARGN})
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
  target_link_libraries(${target} PRIVATE opwell_emulator)
  # nvcc, too, includes the runtime's header unasked.
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${target} PRIVATE __CUDA_ARCH__=900)
  target_compile_options(${target} PRIVATE -include cuda_runtime.h -O1 -fdata-sections
    -fno-strict-aliasing -fsanitize=alignment -Wno-unknown-pragmas -Wno-unused-variable)
endfunction()

add_library(opwell_test_emulated MODULE)
get_property(kernels GLOBAL PROPERTY opwell_gpu_kernels_SOURCES)
opwell_emulate(opwell_test_emulated ${kernels} ../support/probe_kernel.cu)
target_link_libraries(opwell_test_emulated PRIVATE opwell_source_hash)
set_target_properties(opwell_test_emulated PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${OPWELL_MODULE_DIRECTORY})

add_library(opwell_test_fft_emulated MODULE cufft.cc)
target_link_libraries(opwell_test_fft_emulated PRIVATE opwell_cpu)
set_target_properties(opwell_test_fft_emulated PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${OPWELL_MODULE_DIRECTORY})

add_executable(opwell_emulator_tests)
opwell_emulate(opwell_emulator_tests emulator_test.cu)
target_link_libraries(opwell_emulator_tests PRIVATE GTest::gmock_main)
gtest_discover_tests(opwell_emulator_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
