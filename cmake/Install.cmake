# `cmake --install`, and the Debian packages. The daemon finds its modules from its own folder, so
# the result can be moved.
include(CMakePackageConfigHelpers)

set(package_folder lib/cmake/opwell)
set_target_properties(opwell_client PROPERTIES EXPORT_NAME client)
install(TARGETS opwell_client opwell_common opwell_proto opwell_stubs EXPORT opwell
  ARCHIVE DESTINATION lib COMPONENT dev INCLUDES DESTINATION include)
install(DIRECTORY client/cpp/include/ common/include/ DESTINATION include COMPONENT dev)
install(EXPORT opwell NAMESPACE opwell:: FILE opwell-targets.cmake DESTINATION ${package_folder}
  COMPONENT dev)
write_basic_package_version_file(opwell-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/opwell-config.cmake ${PROJECT_BINARY_DIR}/opwell-config-version.cmake
  DESTINATION ${package_folder} COMPONENT dev)
install(FILES proto/opwell/v1/opwell.proto DESTINATION share/opwell/proto/opwell/v1 COMPONENT dev)
if(NOT OPWELL_BUILD_DAEMON)
  return()
endif()

install(TARGETS opwelld opwell RUNTIME DESTINATION bin COMPONENT daemon)
install(FILES deploy/systemd/opwelld.service DESTINATION lib/systemd/system COMPONENT daemon)
install(FILES deploy/systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME opwell.conf
  COMPONENT daemon)
install(FILES LICENSE DESTINATION share/doc/opwell RENAME copyright COMPONENT daemon)
foreach(kind ${OPWELL_GPU_KINDS})
  install(TARGETS opwell_${kind} LIBRARY DESTINATION lib/opwell COMPONENT ${kind})
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Opwell project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "GPU image and spectral ops as a daemon")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_DAEMON_PACKAGE_NAME opwell)
set(CPACK_DEBIAN_DAEMON_DESCRIPTION "The daemon, with its CPU device, and the command line.")
set(CPACK_DEBIAN_DAEMON_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/deploy/debian/postinst)
set(CPACK_DEBIAN_CUDA_DESCRIPTION "The kernels for NVIDIA cards. They need driver 580 or newer.")
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "opwell (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_HIP_DESCRIPTION "The kernels for AMD cards.")
set(CPACK_DEBIAN_HIP_PACKAGE_DEPENDS "opwell (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_DEV_DESCRIPTION "The C++ client.")
set(CPACK_DEBIAN_DEV_PACKAGE_DEPENDS
  "libabsl-dev, libgrpc++-dev, libprotobuf-dev, protobuf-compiler-grpc")
include(CPack)
