set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# Generates messages and gRPC stubs for ROOT/NAME.proto.
function(opwell_generate_proto root name)
  add_custom_command(
    OUTPUT ${generated}/${name}.pb.cc ${generated}/${name}.pb.h
           ${generated}/${name}.grpc.pb.cc ${generated}/${name}.grpc.pb.h
    COMMAND protobuf::protoc -I ${root} --cpp_out=${generated} --grpc_out=${generated}
      --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${name}.proto
    DEPENDS ${root}/${name}.proto VERBATIM)
endfunction()

find_path(OPWELL_GRPC_PROTO_ROOT grpc/health/v1/health.proto PATHS /usr/share/grpc-proto REQUIRED)
opwell_generate_proto(${CMAKE_CURRENT_SOURCE_DIR} opwell/v1/opwell)
opwell_generate_proto(${OPWELL_GRPC_PROTO_ROOT} grpc/health/v1/health)

add_library(opwell_proto STATIC
  convert.cc ${generated}/opwell/v1/opwell.pb.cc ${generated}/grpc/health/v1/health.pb.cc)
target_include_directories(opwell_proto SYSTEM PUBLIC ${generated})
target_link_libraries(opwell_proto PUBLIC opwell_common protobuf::libprotobuf)

# Apart, because gRPC's headers are slow to compile and few files need them.
add_library(opwell_stubs STATIC
  ${generated}/opwell/v1/opwell.grpc.pb.cc ${generated}/grpc/health/v1/health.grpc.pb.cc)
target_link_libraries(opwell_stubs PUBLIC opwell_proto gRPC::grpc++)
if(NOT OPWELL_BUILD_DAEMON)
  return()
endif()

opwell_generate_proto(${CMAKE_CURRENT_SOURCE_DIR} inference/inference)
add_library(opwell_inference_proto STATIC ${generated}/inference/inference.pb.cc)
target_link_libraries(opwell_inference_proto PUBLIC opwell_proto)
add_library(opwell_inference_stubs STATIC ${generated}/inference/inference.grpc.pb.cc)
target_link_libraries(opwell_inference_stubs PUBLIC opwell_inference_proto gRPC::grpc++)
