#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "scheduler/job.h"

namespace opwelld {

// Runs the host stages of jobs on worker threads, taking an item from each job in turn. The items
// of a job that is no longer wanted are passed over.
class HostStagePool {
 public:
  // `staged` is called once for each job, on a worker.
  HostStagePool(int threads, Clock clock, std::function<void(Job&)> staged);
  // Finishes the jobs that it has.
  ~HostStagePool();

  // The job has at least one item.
  void Add(Job& job);

 private:
  struct Staging {
    Job* job;
    int next_item;
    int items_left;
  };

  void Work();

  int threads_;
  Clock clock_;
  std::function<void(Job&)> staged_;
  std::mutex mutex_;
  std::condition_variable job_added_;
  // With items to hand out, and with none.
  std::list<Staging> waiting_, finishing_;
  bool stopping_ = false;
  std::vector<std::jthread> workers_;
};

}  // namespace opwelld
