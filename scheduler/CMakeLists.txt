add_library(opwell_scheduler STATIC
  admission.cc arena.cc batch_watch.cc batcher.cc host_memory.cc host_stage_pool.cc
  label_joiner.cc lane.cc planner.cc request_checks.cc scheduler.cc)
target_link_libraries(opwell_scheduler PUBLIC opwell_kernels_core Threads::Threads)
