// Runs a kernel's threads one at a time, in an order that varies but is the same in every run.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1)
      : x(width), y(height), z(depth) {}
};

inline dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace opwelld::emulator {

// Returns what went wrong, or nothing. Only one grid may run at a time.
std::string RunGrid(const std::function<void()>& thread, dim3 grid, dim3 block,
                    size_t shared_bytes);

// The rest is for a kernel's threads.

inline void* dynamic_shared_memory = nullptr;

// Ends the grid.
[[noreturn]] void Fault(const char* what);

// Every thread of the block must call this, from the same line.
void MeetBlock(int line);

// Likewise for a group. Returns each lane's value, with zero for lanes beyond the block.
using LaneValues = std::array<uint32_t, 32>;
const LaneValues& MeetGroup(uint32_t value, int line);

// Checks the address, and sometimes lets other threads in first, so that retries are tested.
void PrepareAtomic(const void* address, size_t bytes);

}  // namespace opwelld::emulator
