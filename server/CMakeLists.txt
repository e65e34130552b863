# What works without gRPC, and so can be tested under ThreadSanitizer and fuzzed.
add_library(opwell_handlers STATIC
  arrival_watch.cc backend.cc direct_server.cc inference.cc inference_inputs.cc listeners.cc log.cc
  metrics.cc model_tensors.cc output_layout.cc queue_watch.cc refusal_cache.cc region_server.cc
  regions.cc reply_ledger.cc request_decoder.cc rpc_methods.cc run_handler.cc tensor_pool.cc)
target_link_libraries(opwell_handlers
  PUBLIC opwell_scheduler opwell_proto opwell_inference_proto
  PRIVATE prometheus-cpp::pull spdlog::spdlog)

add_library(opwell_server STATIC
  acceptor.cc access.cc connection_table.cc daemon.cc devices.cc health_service.cc library_logs.cc
  message_bytes.cc message_memory.cc options.cc rpc_call.cc rpc_server.cc stop_signal.cc
  tls_files.cc)
target_link_libraries(opwell_server
  PUBLIC opwell_handlers
  PRIVATE opwell_cpu opwell_gpu_loader opwell_process opwell_stubs
          gRPC::grpc++_reflection CLI11::CLI11 OpenSSL::SSL)
if(TARGET absl::log_sink_registry)
  target_link_libraries(opwell_server
    PRIVATE absl::log_globals absl::log_initialize absl::log_sink absl::log_sink_registry)
endif()
set_source_files_properties(backend.cc options.cc
  PROPERTIES COMPILE_DEFINITIONS OPWELL_VERSION="${PROJECT_VERSION}")

add_executable(opwelld main.cc)
target_link_libraries(opwelld PRIVATE opwell_server opwell_ops)
