#include "server/health_service.h"

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "grpc/health/v1/health.grpc.pb.h"

namespace opwelld {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

class HealthService::Implementation final : public grpc::health::v1::Health::Service {
 public:
  grpc::Status Check(grpc::ServerContext* /*context*/, const HealthCheckRequest* request,
                     HealthCheckResponse* response) override {
    *response = Report(*request);
    if (response->status() != HealthCheckResponse::SERVICE_UNKNOWN) return grpc::Status::OK;
    return {grpc::StatusCode::NOT_FOUND, "the only service is opwell.v1.Opwell"};
  }

  grpc::Status Watch(grpc::ServerContext* context, const HealthCheckRequest* request,
                     grpc::ServerWriter<HealthCheckResponse>* writer) override {
    const HealthCheckResponse first = Report(*request);
    writer->Write(first);
    std::unique_lock lock(mutex_);
    // Nothing tells a blocking handler that its caller has gone.
    while (serving_ && !context->IsCancelled()) stopped_.wait_for(lock, std::chrono::seconds(1));
    lock.unlock();
    if (const HealthCheckResponse last = Report(*request); last.status() != first.status()) {
      writer->Write(last);
    }
    return grpc::Status::OK;
  }

  void StopServing() {
    const std::scoped_lock lock(mutex_);
    serving_ = false;
    stopped_.notify_all();
  }

 private:
  HealthCheckResponse Report(const HealthCheckRequest& request) {
    const std::scoped_lock lock(mutex_);
    HealthCheckResponse response;
    response.set_status(serving_ ? HealthCheckResponse::SERVING : HealthCheckResponse::NOT_SERVING);
    if (!request.service().empty() && request.service() != "opwell.v1.Opwell") {
      response.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
    }
    return response;
  }

  std::mutex mutex_;
  std::condition_variable stopped_;
  bool serving_ = true;
};

HealthService::HealthService() : implementation_(std::make_unique<Implementation>()) {}

HealthService::~HealthService() = default;

grpc::Service& HealthService::service() { return *implementation_; }

void HealthService::StopServing() { implementation_->StopServing(); }

}  // namespace opwelld
