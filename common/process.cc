#include "common/process.h"

#include <malloc.h>

#include <absl/synchronization/mutex.h>

namespace opwell {

void TuneProcessForGrpc() {
#ifdef __GLIBC__
  // Large messages are bound by page faults, unless malloc keeps what is freed.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  mallopt(M_TOP_PAD, 64 << 20);
#endif
  // Debian's abseil is built with this on, and it puts every mutex through one global lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

}  // namespace opwell
