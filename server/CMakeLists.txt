add_library(opwell_server STATIC
  daemon.cc devices.cc health_service.cc listeners.cc log.cc options.cc output_layout.cc
  region_server.cc regions.cc request_decoder.cc rpc_server.cc run_handler.cc stop_signal.cc)
target_link_libraries(opwell_server
  PUBLIC opwell_scheduler opwell_proto
  PRIVATE opwell_cpu opwell_gpu_loader opwell_stubs gRPC::grpc++_reflection spdlog::spdlog
          CLI11::CLI11)
set_source_files_properties(options.cc rpc_server.cc
  PROPERTIES COMPILE_DEFINITIONS OPWELL_VERSION="${PROJECT_VERSION}")

add_executable(opwelld main.cc)
target_link_libraries(opwelld PRIVATE opwell_server opwell_ops)
