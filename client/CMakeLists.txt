add_library(opwell_client STATIC
  cpp/channel.cc cpp/client.cc cpp/connection.cc cpp/direct_call.cc cpp/gradient_steps.cc
  cpp/operation.cc cpp/ops.cc cpp/piece.cc cpp/pipeline_steps.cc cpp/region.cc cpp/run_message.cc
  cpp/shared_pool.cc cpp/signal_steps.cc cpp/splitter.cc cpp/steps.cc cpp/tensor.cc cpp/tls.cc
  cpp/upkeep.cc)
add_library(opwell::client ALIAS opwell_client)
target_include_directories(opwell_client PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/cpp/include>)
target_link_libraries(opwell_client PUBLIC opwell_common PRIVATE opwell_stubs Threads::Threads)
target_compile_features(opwell_client PUBLIC cxx_std_20)
if(NOT OPWELL_BUILD_DAEMON)
  return()
endif()

add_library(opwell_cli_parts STATIC
  cli/file_list.cc cli/files.cc cli/folders.cc cli/jpeg.cc cli/levels.cc cli/load.cc
  cli/load_generator.cc cli/load_inputs.cc cli/load_stats.cc cli/npy.cc cli/npy_header.cc
  cli/op_parser.cc cli/output.cc cli/png.cc cli/reports.cc cli/run.cc cli/selftest.cc cli/top.cc)
target_link_libraries(opwell_cli_parts
  PUBLIC opwell::client PRIVATE opwell_codecs PkgConfig::turbojpeg absl::str_format PNG::PNG nlohmann_json::nlohmann_json)

add_executable(opwell cli/main.cc)
target_link_libraries(opwell PRIVATE opwell_cli_parts opwell_process CLI11::CLI11)
target_compile_definitions(opwell PRIVATE OPWELL_VERSION="${PROJECT_VERSION}")
