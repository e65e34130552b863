#include "scheduler/admission.h"

#include "kernels/core/spec.h"

namespace opwelld {

absl::Status Admission::Admit(const std::string& client, int64_t bytes) {
  const auto found = held_.find(client);
  const int64_t held = found != held_.end() ? found->second : 0;
  const int64_t free = budget_ - total_;
  const int64_t charge = ChargeFor(bytes);
  if (held + charge > free || charge > free - free / 4) {
    return absl::ResourceExhaustedError(
        Text("the queue has no room for ", BytesText(bytes), ": it holds ", BytesText(total_),
             " of ", BytesText(budget_), ", ", BytesText(held), " of that for this client"));
  }
  held_[client] += charge;
  total_ += charge;
  return absl::OkStatus();
}

void Admission::Release(const std::string& client, int64_t bytes) {
  total_ -= ChargeFor(bytes);
  int64_t& held = held_[client];
  held -= ChargeFor(bytes);
  if (held == 0) held_.erase(client);
}

}  // namespace opwelld
