# What the daemon and the clients both need.
add_library(opwell_common STATIC
  address.cc labels.cc posix.cc range_allocator.cc schema.cc secrets.cc shape.cc
  status.cc transforms.cc)
target_include_directories(opwell_common PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include;${PROJECT_SOURCE_DIR}>")
target_link_libraries(opwell_common PUBLIC absl::status absl::statusor absl::strings)
set_source_files_properties(labels.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
if(NOT OPWELL_BUILD_DAEMON)
  return()
endif()

# For our own programs, and never the client library.
add_library(opwell_process STATIC process.cc)
target_link_libraries(opwell_process PRIVATE opwell_common absl::synchronization)
# A call's memory is taken on one thread and freed on another, which contends in glibc's malloc.
if(tcmalloc_FOUND AND NOT OPWELL_SANITIZERS)
  target_link_libraries(opwell_process PRIVATE PkgConfig::tcmalloc)
  target_compile_definitions(opwell_process PRIVATE OPWELL_HAS_TCMALLOC)
endif()
