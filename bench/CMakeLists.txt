add_executable(opwelld_kernel_timer kernel_timer.cc)
target_link_libraries(opwelld_kernel_timer PRIVATE opwell_server opwell_ops)

add_executable(opwell_echo echo.cc)
target_link_libraries(opwell_echo PRIVATE opwell_common opwell_process gRPC::grpc++)
