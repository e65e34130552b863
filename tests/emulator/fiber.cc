#include "tests/emulator/fiber.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

// Boost's fiber class unwinds by exception, and hides its switches from AddressSanitizer.
#include <new>

#include <boost/context/detail/fcontext.hpp>

// Null unless AddressSanitizer is in the process.
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

namespace opwelld::emulator {
namespace {

namespace context = boost::context::detail;

constexpr size_t kGuardBytes = 64 << 10;
constexpr size_t kStackBytes = 256 << 10;

}  // namespace

Fiber::Fiber(void (*work)(void*), void* argument, size_t number)
    : work_(work),
      argument_(argument),
      mapping_(mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0)),
      // Stacks that all began at the same place in a page would evict each other from the cache.
      stack_bytes_(kStackBytes - number % 64 * 448) {
  if (mapping_ == MAP_FAILED) throw std::bad_alloc();
  mprotect(mapping_, kGuardBytes, PROT_NONE);
  char* stack = static_cast<char*>(mapping_) + kGuardBytes;
  stack_ = stack;
  context_ = context::make_fcontext(stack + stack_bytes_, stack_bytes_, [](context::transfer_t to) {
    Fiber& self = *static_cast<Fiber*>(to.data);
    self.Arrive(to.fctx, nullptr);
    self.work_(self.argument_);
  });
}

Fiber::~Fiber() {
  if (mapping_ == nullptr) return;
  ASAN_UNPOISON_MEMORY_REGION(stack_, stack_bytes_);
  munmap(mapping_, kGuardBytes + kStackBytes);
}

void Fiber::SwitchTo(Fiber& next) {
  void* fake_stack = nullptr;
  if (__sanitizer_start_switch_fiber != nullptr) {
    __sanitizer_start_switch_fiber(&fake_stack, next.stack_, next.stack_bytes_);
  }
  next.previous_ = this;
  void* context_left = context::jump_fcontext(next.context_, &next).fctx;
  Arrive(context_left, fake_stack);
}

void Fiber::Arrive(void* context_left, void* fake_stack) {
  previous_->context_ = context_left;
  if (__sanitizer_finish_switch_fiber != nullptr) {
    __sanitizer_finish_switch_fiber(fake_stack, &previous_->stack_, &previous_->stack_bytes_);
  }
}

}  // namespace opwelld::emulator
