# What the daemon and the clients both need.
add_library(opwell_common STATIC
  address.cc labels.cc posix.cc process.cc range_allocator.cc schema.cc secrets.cc shape.cc
  status.cc transforms.cc)
target_include_directories(opwell_common PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include;${PROJECT_SOURCE_DIR}>")
target_link_libraries(opwell_common PUBLIC absl::status absl::statusor absl::strings
  PRIVATE absl::synchronization)
set_source_files_properties(labels.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
