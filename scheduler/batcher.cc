#include "scheduler/batcher.h"

#include <algorithm>

namespace opwelld {

struct Batcher::Filling {
  Time now;
  std::vector<Dropped>& dropped;
  Batch batch;
  int64_t moved_bytes = 0;
  int64_t device_bytes = 0;
};

void Batcher::Add(Job& job) {
  Client& client = clients_[job.client];
  client.served = std::max(client.served, front_);
  client.queues[job.batch_key].push_back({&job, 0, arrivals_++});
  ++waiting_;
}

Batch Batcher::Next(Time now, std::vector<Dropped>& dropped) {
  Filling filling{now, dropped};
  while (filling.batch.items == 0 && !empty()) {
    Client* client = LeastServed(nullptr);
    front_ = client->served;
    const size_t key = std::ranges::min_element(client->queues, {}, [](const auto& queue) {
                         return queue.second.front().arrival;
                       })->first;
    while (client != nullptr && TakeFrom(*client, key, filling)) client = LeastServed(&key);
  }
  // An idle client is remembered while it is ahead, so that pausing does not clear its debt.
  std::erase_if(clients_, [this](const auto& entry) {
    return entry.second.queues.empty() && (empty() || entry.second.served <= front_);
  });
  return std::move(filling.batch);
}

void Batcher::DropAll(const absl::Status& why, std::vector<Dropped>& dropped) {
  for (const auto& [name, client] : clients_) {
    for (const auto& [key, queue] : client.queues) {
      for (const Waiting& waiting : queue) {
        dropped.push_back({{waiting.job, waiting.next_item, waiting.job->item_count}, why});
      }
    }
  }
  clients_.clear();
  waiting_ = 0;
}

Batcher::Client* Batcher::LeastServed(const size_t* with_key) {
  Client* least = nullptr;
  for (auto& [name, client] : clients_) {
    const bool waits =
        with_key != nullptr ? client.queues.contains(*with_key) : !client.queues.empty();
    if (waits && (least == nullptr || client.served < least->served)) least = &client;
  }
  return least;
}

bool Batcher::TakeFrom(Client& client, size_t key, Filling& filling) {
  Queue& queue = client.queues[key];
  Waiting& waiting = queue.front();
  Job& job = *waiting.job;
  Batch& batch = filling.batch;

  absl::Status wanted = job.progress.status;
  if (wanted.ok()) wanted = job.CheckWanted(filling.now);
  if (wanted.ok()) {
    const int begin = waiting.next_item;
    for (; waiting.next_item < job.item_count; ++waiting.next_item, ++batch.items) {
      const ItemCost& cost = job.costs[waiting.next_item];
      const bool fits = batch.items < limits_.items &&
                        filling.moved_bytes + cost.moved_bytes <= limits_.moved_bytes &&
                        filling.device_bytes + cost.device_bytes <= limits_.device_bytes;
      if (!fits && batch.items > 0) break;
      filling.moved_bytes += cost.moved_bytes;
      filling.device_bytes += cost.device_bytes;
      client.served += cost.device_bytes;
    }
    if (waiting.next_item > begin) batch.pieces.push_back({&job, begin, waiting.next_item});
    if (waiting.next_item < job.item_count) return false;
  } else {
    filling.dropped.push_back({{&job, waiting.next_item, job.item_count}, wanted});
  }
  queue.pop_front();
  if (queue.empty()) client.queues.erase(key);
  --waiting_;
  return true;
}

}  // namespace opwelld
