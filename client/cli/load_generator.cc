#include "client/cli/load_generator.h"

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <random>
#include <thread>
#include <utility>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "client/cli/op_parser.h"
#include "common/address.h"
#include "common/shape.h"
#include "common/status.h"

namespace opwell::cli {
namespace {

// Past either, an open loop holds calls back. They are still timed from when they were due.
constexpr int64_t kMaxOutstandingCalls = 4096;
constexpr int64_t kMaxOutstandingBytes = 512 * kMiB;

absl::StatusOr<Shape> ParseShape(const std::string& text) {
  Shape shape;
  for (const absl::string_view size : absl::StrSplit(text, 'x')) {
    if (!absl::SimpleAtoi(size, &shape.emplace_back()) || shape.back() < 1) {
      return Invalid("--shape is ", Quoted(text), "; it must be like 224x224x3");
    }
  }
  return shape;
}

void FillWithNoise(const Tensor& tensor, std::mt19937_64& random) {
  for (int64_t at = 0; at < tensor.bytes(); at += sizeof(uint64_t)) {
    const uint64_t bits = random();
    std::memcpy(tensor.data() + at, &bits, std::min<int64_t>(sizeof(bits), tensor.bytes() - at));
  }
  const DType dtype = tensor.dtype();
  if (dtype < DType::kFloat16) return;
  // A top byte of 0x3B makes a float of any width small, positive and ordinary.
  const int size = SizeOf(dtype) / (dtype >= DType::kComplex64 ? 2 : 1);
  for (int64_t at = size - 1; at < tensor.bytes(); at += size) tensor.data()[at] = std::byte{0x3B};
}

// A request of `options.batch` items that go through `shapes` in turn, starting at `first_shape`.
absl::StatusOr<TensorList> MakeInputs(const Client& client, const LoadOptions& options, DType dtype,
                                      const std::vector<Shape>& shapes, size_t first_shape,
                                      std::mt19937_64& random) {
  TensorList inputs;
  const int64_t items_per_tensor = shapes.size() == 1 ? options.batch : 1;
  for (int64_t item = 0; item < options.batch; item += items_per_tensor) {
    Shape shape = shapes[(first_shape + item) % shapes.size()];
    shape.insert(shape.begin(), items_per_tensor);
    OPWELL_ASSIGN_OR_RETURN(inputs.emplace_back(), options.transport == "copy"
                                                       ? Tensor::Create(dtype, shape)
                                                       : client.Allocate(dtype, shape));
    FillWithNoise(inputs.back(), random);
  }
  return inputs;
}

// Item by item, since the two may be cut into tensors differently.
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
  const std::optional<DType> dtype = DTypeFromName(options.dtype);
  if (!dtype) return Invalid("--dtype is ", Quoted(options.dtype), ", which names no type");
  std::vector<Shape> shapes;
  for (const std::string& text : options.shapes) {
    OPWELL_ASSIGN_OR_RETURN(shapes.emplace_back(), ParseShape(text));
  }
  client_options.shared_memory = false;
  OPWELL_ASSIGN_OR_RETURN(const Client reference, Client::Create(client_options));
  const bool needs_sharing = options.transport == "shm" || options.transport == "copy";
  if (needs_sharing && !SocketPathOf(reference.address())) {
    return Invalid("--transport ", options.transport, " needs a unix: address, not ",
                   reference.address());
  }
  OPWELL_ASSIGN_OR_RETURN(const std::vector<OpSchema> ops, reference.ListOps());
  OPWELL_ASSIGN_OR_RETURN(const std::vector<Step> steps, ParseSteps(options.ops, ops));

  LoadGenerator generator;
  generator.ping_ = options.ping;
  client_options.shared_memory = options.transport != "inline";
  const int most_callers =
      options.rates.empty() ? std::ranges::max(options.concurrency) : options.connections;
  std::mt19937_64 random;
  for (int i = 0; i < std::min(options.connections, most_callers); ++i) {
    OPWELL_ASSIGN_OR_RETURN(Client client, Client::Create(client_options));
    Source& source = generator.sources_.emplace_back(Source{std::move(client)});
    // Two at least, so that a result left over from the last call does not pass the check.
    const size_t samples =
        options.ping ? 0 : std::max<size_t>(shapes.size(), options.check ? 2 : 1);
    for (size_t first_shape = 0; first_shape < samples; ++first_shape) {
      Sample& sample = source.samples.emplace_back(Sample{{.steps = steps}});
      OPWELL_ASSIGN_OR_RETURN(sample.request.inputs, MakeInputs(source.client, options, *dtype,
                                                                shapes, first_shape, random));
      // A request that cannot work is reported once, here.
      OPWELL_ASSIGN_OR_RETURN(const Response alone,
                              (options.check ? reference : source.client).Run(sample.request));
      if (options.check) sample.expected = alone.outputs.front();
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

void LoadGenerator::RunClosedLoop(int callers, LoadStats& stats) const {
  const auto call_repeatedly = [&](size_t caller) {
    const Source& source = sources_[caller % sources_.size()];
    for (size_t call = caller / sources_.size();; ++call) {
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

  std::mt19937_64 random;
  std::exponential_distribution<double> random_gap(rate);
  const LoadClock::time_point start = LoadClock::now();
  std::chrono::duration<double> elapsed{};
  for (size_t call = 0; start + elapsed < stats.end(); ++call) {
    const auto due = start + std::chrono::duration_cast<LoadClock::duration>(elapsed);
    elapsed += std::chrono::duration<double>(poisson ? random_gap(random) : 1 / rate);
    std::this_thread::sleep_until(due);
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
      const std::scoped_lock relock(mutex);
      --outstanding;
      answered_one.notify_one();
    });
  }
  std::unique_lock lock(mutex);
  answered_one.wait(lock, [&] { return outstanding == 0; });
}

double LoadGenerator::MeanInputBytes() const {
  const std::vector<Sample>& samples = sources_.front().samples;
  double bytes = 0;
  for (const Sample& sample : samples) {
    for (const Tensor& input : sample.request.inputs) bytes += static_cast<double>(input.bytes());
  }
  return samples.empty() ? 0 : bytes / static_cast<double>(samples.size());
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
