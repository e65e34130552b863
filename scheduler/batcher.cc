#include "scheduler/batcher.h"

#include <algorithm>

namespace opwelld {

struct Batcher::Filling {
  Time now;
  std::vector<Dropped>& dropped;
  Batch batch;
  int64_t moved_bytes = 0;
  int64_t device_bytes = 0;
  int64_t work = 0;
};

bool Batcher::Key::IsAmong(const AllowedBatches& allowed) const {
  const auto fits = [this](const auto& kinds) {
    return (!is_large || kinds.large) && (!is_long || kinds.long_running);
  };
  if (device == kAnyDevice || allowed.on_device.empty()) return fits(allowed);
  return fits(allowed) && allowed.on_device[device].any && fits(allowed.on_device[device]);
}

std::optional<Batcher::Key> Batcher::Client::OldestKey(const AllowedBatches& allowed) const {
  std::optional<Key> oldest;
  uint64_t earliest = UINT64_MAX;
  for (const auto& [key, queue] : queues) {
    if (!key.IsAmong(allowed) || queue.front().arrival > earliest) continue;
    oldest = key;
    earliest = queue.front().arrival;
  }
  return oldest;
}

template <class Predicate>
Batcher::Client* Batcher::LeastServed(Predicate is_eligible) {
  Client* least = nullptr;
  for (auto& [name, client] : clients_) {
    if ((least == nullptr || client.served < least->served) && is_eligible(client)) least = &client;
  }
  return least;
}

void Batcher::Add(const Piece& piece, bool is_large) {
  Client& client = clients_[piece.job->client];
  client.served = std::max(client.served, front_);
  const Job::Progress& progress = piece.job->progress;
  const Key key{is_large, progress.is_long, piece.job->device, piece.job->batch_key,
                progress.runs_alone ? reinterpret_cast<uintptr_t>(piece.job) : 0};
  client.queues[key].push_back({piece, arrivals_++});
  ++waiting_[key.kind()];
}

bool Batcher::HasWork(const AllowedBatches& allowed) const {
  return std::ranges::any_of(
      waiting_, [&](const auto& kind) { return kind.second > 0 && kind.first.IsAmong(allowed); });
}

Batch Batcher::Next(Time now, std::vector<Dropped>& dropped, const AllowedBatches& allowed) {
  Filling filling{now, dropped};
  while (filling.batch.items == 0 && HasWork(allowed)) {
    Client* client =
        LeastServed([&](const Client& each) { return each.OldestKey(allowed).has_value(); });
    front_ = client->served;
    const Key key = client->OldestKey(allowed).value();
    filling.batch.is_large = key.is_large;
    filling.batch.is_long = key.is_long;
    filling.batch.device = key.device;
    while (client != nullptr && TakeFrom(*client, key, filling)) {
      client = LeastServed([&](const Client& each) { return each.queues.contains(key); });
    }
  }
  // An idle client is remembered while it has been served more than the others, so that pausing
  // does not reset its count.
  std::erase_if(clients_, [this](const auto& entry) {
    return entry.second.queues.empty() && (empty() || entry.second.served <= front_);
  });
  return std::move(filling.batch);
}

void Batcher::DropUnwanted(Time now, std::vector<Dropped>& dropped) {
  for (auto& [name, client] : clients_) {
    for (auto& [key, queue] : client.queues) {
      const size_t count = std::erase_if(queue, [&](const Waiting& waiting) {
        const absl::Status wanted = waiting.rest.job->CheckWanted(now);
        if (!wanted.ok()) dropped.push_back({waiting.rest, wanted});
        return !wanted.ok();
      });
      waiting_[key.kind()] -= static_cast<int64_t>(count);
    }
    std::erase_if(client.queues, [](const auto& entry) { return entry.second.empty(); });
  }
}

void Batcher::DropAll(const absl::Status& why, std::vector<Dropped>& dropped) {
  for (const auto& [name, client] : clients_) {
    for (const auto& [key, queue] : client.queues) {
      for (const Waiting& waiting : queue) dropped.push_back({waiting.rest, why});
    }
  }
  clients_.clear();
  waiting_.clear();
}

bool Batcher::TakeFrom(Client& client, Key key, Filling& filling) {
  Queue& queue = client.queues[key];
  Piece& rest = queue.front().rest;
  Job& job = *rest.job;
  Batch& batch = filling.batch;
  const int64_t most_moved = limits_.moved_bytes * (key.is_large ? kLargeBatchFactor : 1);

  absl::Status wanted = job.progress.status;
  if (wanted.ok()) wanted = job.CheckWanted(filling.now);
  if (wanted.ok()) {
    // A large batch is already efficient, and each split costs a job one more turn on the device.
    if (key.is_large && batch.items > 0 &&
        (filling.moved_bytes + rest.MovedBytes() > most_moved ||
         filling.device_bytes + rest.ArenaBytes() > limits_.device_bytes)) {
      return false;
    }
    const int begin = rest.begin;
    for (; rest.begin < rest.end; ++rest.begin, ++batch.items) {
      const ItemCost& cost = job.costs[rest.begin];
      const bool fits = batch.items < limits_.items &&
                        filling.moved_bytes + cost.moved_bytes <= most_moved &&
                        filling.device_bytes + cost.arena_bytes() <= limits_.device_bytes &&
                        filling.work + cost.work <= kBatchWork;
      if (!fits && batch.items > 0) break;
      filling.moved_bytes += cost.moved_bytes;
      filling.device_bytes += cost.arena_bytes();
      filling.work += cost.work;
      client.served += cost.device_bytes;
    }
    if (rest.begin > begin) batch.pieces.push_back({&job, begin, rest.begin});
    if (rest.begin < rest.end) return false;
  } else {
    filling.dropped.push_back({rest, wanted});
  }
  queue.pop_front();
  if (queue.empty()) client.queues.erase(key);
  --waiting_[key.kind()];
  return true;
}

}  // namespace opwelld
