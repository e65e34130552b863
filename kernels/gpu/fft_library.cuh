// The part of cuFFT's and hipFFT's common interface that is used.
#pragma once

#include <cstddef>

#include "kernels/gpu/vendor.cuh"

namespace opwelld::gpu::fft {

// Their numbers for each kind of transform, in single precision. Double adds kDouble.
enum Type : int { kComplex = 0x29, kFromReal = 0x2A, kToReal = 0x2C, kDouble = 0x40 };
enum Direction : int { kForward = -1, kInverse = 1 };

// Each returns zero on success.
struct Library {
  int (*Create)(FftHandle*);
  int (*Destroy)(FftHandle);
  int (*SetAutoAllocation)(FftHandle, int);
  int (*MakePlanMany)(FftHandle, int rank, int* lengths, int* in_layout, int in_stride,
                      int in_distance, int* out_layout, int out_stride, int out_distance, int type,
                      int count, size_t* work_bytes);
  int (*SetStream)(FftHandle, GPU(Stream_t));
  int (*SetWorkArea)(FftHandle, void*);
  int (*ExecC2C)(FftHandle, void*, void*, int direction);
  int (*ExecZ2Z)(FftHandle, void*, void*, int direction);
  int (*ExecR2C)(FftHandle, void*, void*);
  int (*ExecD2Z)(FftHandle, void*, void*);
  int (*ExecC2R)(FftHandle, void*, void*);
  int (*ExecZ2D)(FftHandle, void*, void*);

  template <class Visit>
  void ForEach(Visit visit) {
    visit(Create, "Create");
    visit(Destroy, "Destroy");
    visit(SetAutoAllocation, "SetAutoAllocation");
    visit(MakePlanMany, "MakePlanMany");
    visit(SetStream, "SetStream");
    visit(SetWorkArea, "SetWorkArea");
    visit(ExecC2C, "ExecC2C");
    visit(ExecZ2Z, "ExecZ2Z");
    visit(ExecR2C, "ExecR2C");
    visit(ExecD2Z, "ExecD2Z");
    visit(ExecC2R, "ExecC2R");
    visit(ExecZ2D, "ExecZ2D");
  }
};

}  // namespace opwelld::gpu::fft
