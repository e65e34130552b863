// An op's tensors, in the terms of the Open Inference Protocol.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/core/op.h"

namespace opwelld {

inline constexpr char kInputName[] = "input";

struct Datatype {
  const char* name;
  DType dtype;
  int triton_number;
};

// Each element is an encoded file.
inline constexpr Datatype kBytes = {"BYTES", DType::kUint8, 13};

inline constexpr std::array<Datatype, 13> kDatatypes = {{
    {"BOOL", DType::kBool, 1},
    {"UINT8", DType::kUint8, 2},
    {"UINT16", DType::kUint16, 3},
    {"UINT32", DType::kUint32, 4},
    {"UINT64", DType::kUint64, 5},
    {"INT8", DType::kInt8, 6},
    {"INT16", DType::kInt16, 7},
    {"INT32", DType::kInt32, 8},
    {"INT64", DType::kInt64, 9},
    {"FP16", DType::kFloat16, 10},
    {"FP32", DType::kFloat32, 11},
    {"FP64", DType::kFloat64, 12},
    {"BF16", DType::kBfloat16, 14},
}};

// The protocol has no complex numbers, so they are pairs of floats along one more axis.
bool IsComplex(DType dtype);
const Datatype& DatatypeOf(DType dtype);

// An op takes many types, and the metadata has room for one. So the inputs are the usual ones, and
// the outputs are what those give with the default attributes.
struct ModelTensor {
  std::string name;
  Datatype datatype;
  // With the batch's axis; -1 is any size.
  std::vector<int64_t> shape;
  bool optional = false;
};

std::vector<ModelTensor> InputsOf(const OpDef& op);
std::vector<ModelTensor> OutputsOf(const OpDef& op);

}  // namespace opwelld
