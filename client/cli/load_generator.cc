#include "client/cli/load_generator.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <random>
#include <thread>
#include <utility>

#include "client/cli/load_inputs.h"
#include "client/cli/op_parser.h"
#include "common/address.h"
#include "common/shape.h"
#include "common/status.h"

namespace opwell::cli {
namespace {

// Beyond either limit, an open loop delays calls. They are still timed from when they were due.
constexpr int64_t kMaxOutstandingCalls = 4096;
constexpr int64_t kMaxOutstandingBytes = 512 * kMiB;
// Waking a thread costs more than a call that is refused. While the daemon is refusing calls, an
// open loop therefore wakes only this often, and sends all that have come due.
constexpr std::chrono::milliseconds kFloodTick{10};

// Files are decoded first, whether or not the chain says so.
std::vector<std::string> ChainOf(const LoadOptions& options, std::span<const OpSchema> schemas) {
  std::vector<std::string> ops = options.ops;
  const absl::StatusOr<const OpSchema*> first = FindSchema(schemas, OpNameIn(ops.front()));
  if (!options.files.empty() && first.ok() && !TakesEncodedFiles(**first)) {
    ops.insert(ops.begin(), "decode_image:channels=3");
  }
  return ops;
}

// A request that cannot work is reported once, here, with the name of the file that is at fault.
absl::StatusOr<TensorList> RunOnce(const Client& client, Request request,
                                   const std::vector<std::string>& paths) {
  request.partial_results = !paths.empty();
  OPWELL_ASSIGN_OR_RETURN(Response response, client.Run(request));
  if (response.errors.empty()) return std::move(response.outputs.front());
  return Within(response.errors.front().status, paths[response.errors.front().item]);
}

// Compares item by item, since the two lists may be split into tensors differently.
bool SameItems(const TensorList& actual, const TensorList& expected) {
  const auto items_of = [](const TensorList& tensors) {
    TensorList items;
    for (const Tensor& tensor : tensors) {
      for (int64_t i = 0; i < tensor.shape()[0]; ++i) items.push_back(tensor.Slice(i, i + 1));
    }
    return items;
  };
  return std::ranges::equal(items_of(actual), items_of(expected),
                            [](const Tensor& a, const Tensor& b) {
                              return a.dtype() == b.dtype() && a.shape() == b.shape() &&
                                     std::memcmp(a.data(), b.data(), a.bytes()) == 0;
                            });
}

}  // namespace

absl::StatusOr<LoadGenerator> LoadGenerator::Create(ClientOptions client_options,
                                                    const LoadOptions& options) {
  OPWELL_ASSIGN_OR_RETURN(LoadInputs inputs, LoadInputs::Create(options));
  client_options.shared_memory = false;
  OPWELL_ASSIGN_OR_RETURN(const Client reference, Client::Create(client_options));
  const bool needs_sharing = options.transport == "shm" || options.transport == "copy";
  if (needs_sharing && !SocketPathOf(reference.address())) {
    return Invalid("--transport ", options.transport, " needs a unix: address, not ",
                   reference.address());
  }
  OPWELL_ASSIGN_OR_RETURN(const std::vector<OpSchema> ops, reference.ListOps());
  Draws draws{options.batch};
  const auto draw_steps = [&] { return ParseSteps(ChainOf(options, ops), ops, &draws); };
  OPWELL_RETURN_IF_ERROR(draw_steps().status());

  LoadGenerator generator;
  generator.ping_ = options.ping;
  client_options.shared_memory = options.transport != "inline";
  const int most_callers =
      options.rates.empty() ? std::ranges::max(options.concurrency) : options.connections;
  const int connections = std::min(options.connections, most_callers);
  for (int i = 0; i < connections; ++i) {
    OPWELL_ASSIGN_OR_RETURN(Client client, Client::Create(client_options));
    Source& source = generator.sources_.emplace_back(Source{std::move(client)});
    while (inputs.WantsBatch(source.samples.size(), connections)) {
      OPWELL_ASSIGN_OR_RETURN(LoadInputs::Batch batch,
                              inputs.Make(source.client, source.samples.size()));
      Sample& sample = source.samples.emplace_back(Sample{{.inputs = std::move(batch.items)}});
      OPWELL_ASSIGN_OR_RETURN(sample.request.steps, draw_steps());
      OPWELL_ASSIGN_OR_RETURN(TensorList alone, RunOnce(options.check ? reference : source.client,
                                                        sample.request, batch.paths));
      if (options.check) sample.expected = std::move(alone);
    }
  }
  return generator;
}

Outcome LoadGenerator::Judge(const Sample& sample, const absl::StatusOr<Response>& response) {
  if (!response.ok()) return {response.status()};
  return {.batch_size = response->batch_size,
          .wrong = sample.expected && !SameItems(response->outputs.front(), *sample.expected),
          .queue_time = response->queue_time,
          .run_time = response->run_time};
}

void LoadGenerator::RunClosedLoop(int callers, LoadClock::duration pause, LoadStats& stats) const {
  const auto call_repeatedly = [&](size_t caller) {
    const Source& source = sources_[caller % sources_.size()];
    const size_t first_call = caller / sources_.size();
    for (size_t call = first_call;; ++call) {
      if (call > first_call && pause.count() > 0) {
        std::this_thread::sleep_until(std::min(LoadClock::now() + pause, stats.end()));
      }
      const LoadClock::time_point due = LoadClock::now();
      if (due >= stats.end()) return;
      if (ping_) {
        const Outcome outcome{source.client.Ping()};
        stats.Record(due, LoadClock::now(), outcome);
        continue;
      }
      const Sample& sample = source.samples[call % source.samples.size()];
      const absl::StatusOr<Response> response = source.client.Run(sample.request);
      const LoadClock::time_point answered = LoadClock::now();
      stats.Record(due, answered, Judge(sample, response));
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(callers);
  for (int caller = 0; caller < callers; ++caller) threads.emplace_back(call_repeatedly, caller);
}

void LoadGenerator::RunOpenLoop(double rate, bool poisson, LoadStats& stats) const {
  const int64_t most_outstanding = std::clamp<int64_t>(
      kMaxOutstandingBytes / static_cast<int64_t>(MeanInputBytes()), 4, kMaxOutstandingCalls);
  std::mutex mutex;
  std::condition_variable answered_one;
  int64_t outstanding = 0;
  std::atomic<LoadClock::time_point> last_refusal;

  std::mt19937_64 random;
  std::exponential_distribution<double> random_gap(rate);
  const LoadClock::time_point start = LoadClock::now();
  std::chrono::duration<double> elapsed{};
  for (size_t call = 0; start + elapsed < stats.end(); ++call) {
    const auto due = start + std::chrono::duration_cast<LoadClock::duration>(elapsed);
    elapsed += std::chrono::duration<double>(poisson ? random_gap(random) : 1 / rate);
    if (const LoadClock::time_point now = LoadClock::now(); now < due) {
      const bool is_flood = now - last_refusal.load() < 2 * kFloodTick;
      std::this_thread::sleep_until(is_flood ? std::max(due, now + kFloodTick) : due);
    }
    std::unique_lock lock(mutex);
    answered_one.wait(lock, [&] { return outstanding < most_outstanding; });
    // A backlog that outlasts the run by its whole length again will never clear.
    if (LoadClock::now() - stats.end() > stats.end() - start) {
      stats.Record(due, due, {absl::AbortedError("never sent: the rate is far above capacity")});
      continue;
    }
    ++outstanding;
    lock.unlock();

    const Source& source = sources_[call % sources_.size()];
    const Sample& sample = source.samples[call / sources_.size() % source.samples.size()];
    source.client.RunAsync(sample.request, [&, due](const absl::StatusOr<Response>& response) {
      const LoadClock::time_point answered = LoadClock::now();
      stats.Record(due, answered, Judge(sample, response));
      if (absl::IsResourceExhausted(response.status())) last_refusal = answered;
      const std::scoped_lock relock(mutex);
      --outstanding;
      answered_one.notify_one();
    });
  }
  std::unique_lock lock(mutex);
  answered_one.wait(lock, [&] { return outstanding == 0; });
}

double LoadGenerator::MeanInputBytes() const {
  double bytes = 0, samples = 0;
  for (const Source& source : sources_) {
    for (const Sample& sample : source.samples) {
      ++samples;
      for (const Tensor& input : sample.request.inputs) bytes += static_cast<double>(input.bytes());
    }
  }
  return samples > 0 ? bytes / samples : 0;
}

TransportCounts LoadGenerator::transport_counts() const {
  TransportCounts total;
  for (const Source& source : sources_) {
    const TransportCounts counts = source.client.transport_counts();
    total.shared += counts.shared;
    total.inline_bytes += counts.inline_bytes;
    total.fallbacks += counts.fallbacks;
  }
  return total;
}

}  // namespace opwell::cli
