# Compiles each GPU source twice, into a CUDA module and a HIP module.

set(OPWELL_CUDA AUTO CACHE STRING "Build the CUDA module: ON, OFF, or AUTO if nvcc is found")
set(OPWELL_HIP AUTO CACHE STRING "Build the HIP module: ON, OFF, or AUTO if hipcc is found")
# Code for 8.0 also runs on 8.6 and 8.9, and newer cards compile the PTX of the last.
set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "NVIDIA cards to build for")
set(OPWELL_HIP_ARCHITECTURES "" CACHE STRING "AMD cards to build for; by default, what HIP knows")

include(GpuCompilers)

set(OPWELL_GPU_KINDS "")
foreach(kind cuda hip)
  string(TOUPPER ${kind} KIND)
  string(REPLACE cuda nv compiler ${kind}cc)
  if(NOT OPWELL_${KIND})
    continue()
  endif()
  find_program(OPWELL_${KIND}_COMPILER ${compiler}
    VALIDATOR _opwell_check_${compiler}
    HINTS ENV CUDA_HOME ENV ROCM_PATH PATHS /usr/local/cuda /opt/rocm PATH_SUFFIXES bin)
  if(OPWELL_${KIND}_COMPILER)
    list(APPEND OPWELL_GPU_KINDS ${kind})
  elseif(NOT OPWELL_${KIND} STREQUAL AUTO)
    message(FATAL_ERROR "OPWELL_${KIND} is on, but no usable ${compiler} was found")
  endif()
endforeach()
message(STATUS "GPU modules to build: [${OPWELL_GPU_KINDS}]")

include(SourceHash)

set(OPWELL_GPU_INCLUDES ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/common/include)

if(cuda IN_LIST OPWELL_GPU_KINDS)
  set(CMAKE_CUDA_COMPILER ${OPWELL_CUDA_COMPILER} CACHE FILEPATH "")
  if(OPWELL_NVCC_HOST_COMPILER)
    set(CMAKE_CUDA_HOST_COMPILER ${OPWELL_NVCC_HOST_COMPILER})
  endif()
  enable_language(CUDA)
  set(CMAKE_CUDA_STANDARD 20)
  # CMake 3.25.1 does not know the flag.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  list(JOIN OPWELL_CXX_OPTIONS , host_options)
  set(OPWELL_CUDA_OPTIONS --fmad=false -Xcompiler=${host_options})
  if(OPWELL_WARNINGS_AS_ERRORS)
    list(APPEND OPWELL_CUDA_OPTIONS -Werror=all-warnings)
  endif()
endif()

if(hip IN_LIST OPWELL_GPU_KINDS)
  _opwell_hip_version(${OPWELL_HIP_COMPILER} hip_version)
  if(NOT OPWELL_HIP_ARCHITECTURES)
    _opwell_default_hip_architectures(${hip_version} OPWELL_HIP_ARCHITECTURES)
  endif()
  message(STATUS "HIP ${hip_version} builds for: ${OPWELL_HIP_ARCHITECTURES}")
  list(TRANSFORM OPWELL_HIP_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE OPWELL_HIP_TARGETS)
  if(OPWELL_HIP_ARCHITECTURES MATCHES generic)
    list(APPEND OPWELL_HIP_TARGETS -mcode-object-version=6)
    # Runtimes before 6.4 cannot read such code. They lack this function, so will not load the module.
    set(OPWELL_HIP_LINK_OPTIONS LINKER:--undefined=hipStreamBatchMemOp)
  endif()
  file(REAL_PATH ${OPWELL_HIP_COMPILER} hipcc)
  cmake_path(GET hipcc PARENT_PATH hip_bin)
  find_library(OPWELL_HIP_RUNTIME amdhip64 HINTS ${hip_bin}/../lib
    PATHS /usr/lib/${CMAKE_SYSTEM_PROCESSOR}-linux-gnu NO_CMAKE_FIND_ROOT_PATH REQUIRED)
endif()

# CMake's own HIP language does not work with Debian 12's packages, so hipcc is called directly.
function(_opwell_compile_hip objects_variable)
  list(TRANSFORM OPWELL_GPU_INCLUDES PREPEND -I OUTPUT_VARIABLE includes)
  list(JOIN OPWELL_HIP_ARCHITECTURES , architectures)
  set(objects "")
  foreach(source ${ARGN})
    string(MAKE_C_IDENTIFIER ${source} name)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.hip.o)
    add_custom_command(OUTPUT ${object}
      COMMAND ${CMAKE_COMMAND} -E env HIP_PLATFORM=amd ${OPWELL_HIP_COMPILER} -x hip -std=c++20 -O3
        -fPIC -fvisibility=hidden ${OPWELL_HIP_TARGETS} ${OPWELL_CXX_OPTIONS} ${includes}
        -DOPWELL_ARCHITECTURES=${architectures} -MD -MF ${object}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object}
      DEPENDS ${source} DEPFILE ${object}.d COMMENT "Building HIP object ${source}" VERBATIM)
    list(APPEND objects ${object})
  endforeach()
  set(${objects_variable} ${objects} PARENT_SCOPE)
endfunction()

function(_opwell_add_gpu_target target type kind)
  if(kind STREQUAL cuda)
    add_library(${target} ${type} ${ARGN})
    target_include_directories(${target} PRIVATE ${OPWELL_GPU_INCLUDES})
    target_compile_options(${target} PRIVATE ${OPWELL_CUDA_OPTIONS})
  else()
    _opwell_compile_hip(objects ${ARGN})
    add_library(${target} ${type} ${objects})
    # The loader does not search /opt/rocm/lib unless it is told to.
    set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX INSTALL_RPATH_USE_LINK_PATH ON)
    target_link_options(${target} PRIVATE ${OPWELL_HIP_LINK_OPTIONS})
    target_link_libraries(${target} PRIVATE ${OPWELL_HIP_RUNTIME})
  endif()
endfunction()

# opwell_add_gpu_library(NAME SOURCE...): static libraries NAME_cuda and NAME_hip. The global
# property NAME_SOURCES lists the sources, for the tests' emulated GPU.
function(opwell_add_gpu_library name)
  set(sources "")
  foreach(source ${ARGN})
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    list(APPEND sources ${source})
  endforeach()
  set_property(GLOBAL PROPERTY ${name}_SOURCES ${sources})
  foreach(kind ${OPWELL_GPU_KINDS})
    _opwell_add_gpu_target(${name}_${kind} STATIC ${kind} ${ARGN})
  endforeach()
endfunction()

# opwell_add_gpu_module(NAME SOURCES SOURCE... LIBRARY GPU_LIBRARY): libNAME_cuda.so, libNAME_hip.so.
function(opwell_add_gpu_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" LIBRARY SOURCES)
  foreach(kind ${OPWELL_GPU_KINDS})
    _opwell_add_gpu_target(${name}_${kind} MODULE ${kind} ${arg_SOURCES})
    target_link_libraries(${name}_${kind}
      PRIVATE ${arg_LIBRARY}_${kind} opwell_source_hash ${CMAKE_DL_LIBS})
    target_link_options(${name}_${kind} PRIVATE LINKER:--undefined=opwell_gpu_module LINKER:-z,defs)
    set_target_properties(${name}_${kind} PROPERTIES
      LIBRARY_OUTPUT_DIRECTORY ${OPWELL_MODULE_DIRECTORY})
  endforeach()
endfunction()
