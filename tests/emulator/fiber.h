#pragma once

#include <cstddef>

namespace opwelld::emulator {

// A stack that can be left and resumed. Destroying one does not unwind it.
class Fiber {
 public:
  // Stands for the calling thread.
  Fiber() = default;
  // Calls work(argument), which must not return, once it is switched to. `number` counts fibers.
  Fiber(void (*work)(void*), void* argument, size_t number);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  // This fiber must be the one that is running.
  void SwitchTo(Fiber& next);

 private:
  void Arrive(void* context_left, void* fake_stack);

  void (*work_)(void*) = nullptr;
  void* argument_ = nullptr;
  void* mapping_ = nullptr;
  const void* stack_ = nullptr;
  size_t stack_bytes_ = 0;
  void* context_ = nullptr;
  Fiber* previous_ = nullptr;
};

}  // namespace opwelld::emulator
