#include "server/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <utility>
#include <vector>

namespace opwelld {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Histogram;

Histogram::BucketBoundaries Doubling(double first, int count) {
  Histogram::BucketBoundaries bounds(count);
  for (double& bound : bounds) bound = std::exchange(first, 2 * first);
  return bounds;
}

// The gauges are read at each scrape.
class Gauges final : public prometheus::Collectable {
 public:
  explicit Gauges(std::function<opwell::DaemonInfo()> describe) : describe_(std::move(describe)) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    const opwell::DaemonInfo info = describe_();
    prometheus::Registry now;
    const auto family = [&](const char* name, const char* help) -> auto& {
      return prometheus::BuildGauge().Name(name).Help(help).Register(now);
    };
    auto& used = family("opwell_pool_used_bytes", "Memory in use, by pool.");
    auto& limit = family("opwell_pool_limit_bytes", "Memory limit, by pool.");
    const auto pool = [&](const std::string& name, int64_t used_bytes, int64_t limit_bytes) {
      used.Add({{"pool", name}}).Set(static_cast<double>(used_bytes));
      limit.Add({{"pool", name}}).Set(static_cast<double>(limit_bytes));
    };
    pool("queue", info.queue_bytes, info.queue_limit_bytes);
    pool("shared", info.shared_memory_bytes, info.shared_memory_limit_bytes);
    for (const opwell::DeviceSummary& device : info.devices) {
      pool(device.name, device.used_memory_bytes, device.memory_bytes);
      if (device.region_limit_bytes == 0) continue;
      pool(device.name + " shared", device.region_bytes, device.region_limit_bytes);
    }
    family("opwell_connections", "Open gRPC connections.")
        .Add({})
        .Set(static_cast<double>(info.connections));
    family("opwell_build_info", "The daemon's version, as a label. The value is always 1.")
        .Add({{"version", info.version}})
        .Set(1);
    return now.Collect();
  }

 private:
  std::function<opwell::DaemonInfo()> describe_;
};

// The host may lack it, and so may the build of the exporter's web server.
bool CanServeIpv6() {
  try {
    const prometheus::Exposer trial("[::1]:0", 1);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

// Label values always come from the daemon, and never from a caller.
class Metrics::Exporter {
 public:
  Exporter(const std::string& address, std::function<opwell::DaemonInfo()> describe)
      : gauges_(std::make_shared<Gauges>(std::move(describe))),
        exposer(std::make_unique<prometheus::Exposer>(address, 1)) {
    // A rate misses the first event of a series that did not exist before it.
    requests_.Add({{"op", "none"}});
    for (int code = 1; code <= static_cast<int>(absl::StatusCode::kUnauthenticated); ++code) {
      errors_.Add({{"code", absl::StatusCodeToString(static_cast<absl::StatusCode>(code))}});
    }
    exposer->RegisterCollectable(registry_);
    exposer->RegisterCollectable(gauges_);
  }

  void Count(const RequestRecord& request) {
    const std::string op = request.op != nullptr ? request.op->schema.name : "none";
    requests_.Add({{"op", op}}).Increment();
    if (request.code != absl::StatusCode::kOk) {
      return errors_.Add({{"code", absl::StatusCodeToString(request.code)}}).Increment();
    }
    items_.Increment(static_cast<double>(request.items));
    failed_items_.Increment(static_cast<double>(request.failed_items));
    decoded_on_gpu_.Increment(static_cast<double>(request.decoded_on_gpu));
    decoded_on_host_.Increment(static_cast<double>(request.decoded_on_host));
    shared_bytes_.Increment(static_cast<double>(request.shared_bytes));
    inline_bytes_.Increment(static_cast<double>(request.inline_bytes));
    resident_bytes_.Increment(static_cast<double>(request.resident_bytes));
    queue_seconds_.Observe(request.queue_seconds);
    run_seconds_.Observe(request.run_seconds);
  }

  void CountBatch(const std::string& device, int items, const PhaseSeconds& seconds) {
    batch_items_.Observe(items);
    for (const auto& [phase, spent] : {std::pair("upload", seconds.upload),
                                       {"compute", seconds.compute},
                                       {"download", seconds.download}}) {
      device_seconds_.Add({{"device", device}, {"phase", phase}}).Increment(spent);
    }
  }

 private:
  Family<Counter>& Counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(*registry_);
  }
  Histogram& HistogramOf(const char* name, const char* help, double first, int buckets) {
    auto& family = prometheus::BuildHistogram().Name(name).Help(help).Register(*registry_);
    return family.Add({}, Doubling(first, buckets));
  }

  std::shared_ptr<prometheus::Registry> registry_ = std::make_shared<prometheus::Registry>();
  std::shared_ptr<Gauges> gauges_;
  Family<Counter>& requests_ = Counters("opwell_requests_total", "Requests, by their first op.");
  Family<Counter>& errors_ = Counters("opwell_errors_total", "Requests that failed, by gRPC code.");
  Counter& items_ = Counters("opwell_items_total", "Items in requests that succeeded.").Add({});
  Counter& failed_items_ =
      Counters("opwell_failed_items_total", "Items that failed in requests that succeeded.")
          .Add({});
  Family<Counter>& decoded_ =
      Counters("opwell_decoded_images_total", "Image files decoded, by decoder (gpu or host).");
  Counter& decoded_on_gpu_ = decoded_.Add({{"decoder", "gpu"}});
  Counter& decoded_on_host_ = decoded_.Add({{"decoder", "host"}});
  Family<Counter>& bytes_ =
      Counters("opwell_tensor_bytes_total", "Bytes of input and output tensors, by transport.");
  Counter& shared_bytes_ = bytes_.Add({{"transport", "shared"}});
  Counter& inline_bytes_ = bytes_.Add({{"transport", "inline"}});
  Counter& resident_bytes_ = bytes_.Add({{"transport", "device"}});
  Family<Counter>& device_seconds_ = Counters(
      "opwell_device_seconds_total", "Time spent copying and computing, summed over all lanes.");
  Histogram& queue_seconds_ = HistogramOf(
      "opwell_queue_seconds",
      "Time from a request's admission to its first kernel launch, including host decoding.", 25e-6,
      20);
  Histogram& run_seconds_ = HistogramOf(
      "opwell_run_seconds", "Time from a request's first kernel launch to its end.", 25e-6, 20);
  Histogram& batch_items_ = HistogramOf("opwell_batch_items", "Number of items in a batch.", 1, 13);

 public:
  std::unique_ptr<prometheus::Exposer> exposer;
};

Metrics::Metrics() = default;
Metrics::~Metrics() = default;

absl::StatusOr<std::string> Metrics::Serve(const std::string& address,
                                           const std::function<opwell::DaemonInfo()>& describe) {
  const size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon + 1);
  // The exporter's web server does not accept host names.
  if (host == "localhost:") host = "127.0.0.1:";
  if (host == "[::]:" && !CanServeIpv6()) host = "0.0.0.0:";
  try {
    // To it, a plus sign means both families.
    const std::string form = (host == "[::]:" ? "+" : host) + address.substr(colon + 1);
    exporter_ = std::make_unique<Exporter>(form, describe);
  } catch (const std::exception&) {
    return absl::FailedPreconditionError(Text("cannot serve metrics on ", address,
                                              ": it is in use, or is not an IP:PORT of this host"));
  }
  return Text(host, exporter_->exposer->GetListeningPorts().front());
}

void Metrics::StopServing() {
  if (exporter_ != nullptr) exporter_->exposer = nullptr;
}

void Metrics::Count(const RequestRecord& request) {
  ++requests_;
  errors_ += request.code != absl::StatusCode::kOk ? 1 : 0;
  queue_nanoseconds_ += static_cast<int64_t>(request.queue_seconds * 1e9);
  host_stage_nanoseconds_ += static_cast<int64_t>(request.host_stage_seconds * 1e9);
  run_nanoseconds_ += static_cast<int64_t>(request.run_seconds * 1e9);
  shared_bytes_ += request.shared_bytes;
  inline_bytes_ += request.inline_bytes;
  if (exporter_ != nullptr) exporter_->Count(request);
}

void Metrics::CountBatch(const std::string& device, int items, const PhaseSeconds& seconds) {
  if (exporter_ != nullptr) exporter_->CountBatch(device, items, seconds);
}

void Metrics::Describe(opwell::DaemonInfo& info) const {
  info.requests = requests_;
  info.errors = errors_;
  info.queue_nanoseconds = queue_nanoseconds_;
  info.host_stage_nanoseconds = host_stage_nanoseconds_;
  info.run_nanoseconds = run_nanoseconds_;
  info.shared_bytes = shared_bytes_;
  info.inline_bytes = inline_bytes_;
}

}  // namespace opwelld
