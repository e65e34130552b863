find_package(GTest CONFIG REQUIRED)

add_library(opwell_test_support STATIC support/guarded_device.cc support/probe_op.cc)
target_link_libraries(opwell_test_support PUBLIC opwell_ops opwell_cpu)

add_executable(opwelld_test support/test_daemon.cc)
target_link_libraries(opwelld_test PRIVATE opwell_server opwell_test_support)

add_executable(opwell_unit_tests
  common/common_test.cc kernels/architecture_test.cc kernels/cpu_quota_test.cc
  kernels/cpu_test.cc kernels/fusion_test.cc
  kernels/pacer_test.cc kernels/stacks_test.cc scheduler/batcher_test.cc scheduler/long_work_test.cc
  scheduler/scheduler_test.cc server/message_limits_test.cc server/queue_watch_test.cc
  server/regions_test.cc)
target_link_libraries(opwell_unit_tests
  PRIVATE opwell_gpu_loader opwell_handlers opwell_test_support GTest::gmock_main)

add_executable(opwell_client_tests
  client/cli/load_stats_test.cc client/cpp/client_test.cc client/cpp/ops_test.cc
  client/cpp/shared_memory_test.cc client/cpp/steps_test.cc)
target_link_libraries(opwell_client_tests PRIVATE opwell::client opwell_cli_parts GTest::gmock_main)
add_dependencies(opwell_client_tests opwelld_test)

include(GoogleTest)
foreach(suite opwell_unit_tests opwell_client_tests)
  target_compile_options(${suite} PRIVATE $<$<CONFIG:Release>:-O1>)
  gtest_discover_tests(${suite} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
endforeach()

add_subdirectory(emulator)
add_subdirectory(fuzz)
