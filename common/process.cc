#include "common/process.h"

#include <malloc.h>

#include <absl/synchronization/mutex.h>
#ifdef OPWELL_HAS_TCMALLOC
#include <gperftools/malloc_extension_c.h>
#endif

namespace opwell {
namespace {

// Large messages are bound by page faults, unless malloc keeps some of what is freed.
[[maybe_unused]] constexpr int kReserveBytes = 256 << 20;

}  // namespace

void TuneProcessForGrpc() {
#if defined(__GLIBC__) && !defined(OPWELL_HAS_TCMALLOC)
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, kReserveBytes);
  mallopt(M_TOP_PAD, 64 << 20);
#endif
  // Debian's abseil is built with this on, and it puts every mutex through one global lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

void ReturnSpareMemory() {
#ifdef OPWELL_HAS_TCMALLOC
  size_t kept = 0;
  MallocExtension_GetNumericProperty("tcmalloc.pageheap_free_bytes", &kept);
  if (kept > kReserveBytes) MallocExtension_ReleaseToSystem(kept - kReserveBytes);
#endif
}

}  // namespace opwell
