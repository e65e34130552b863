// What the op families' schemas and plans have in common.
#pragma once

#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "kernels/core/element.h"
#include "kernels/core/op.h"

namespace opwelld {

template <class Types>
std::vector<DType> DTypesOf() {
  return {std::begin(Types::kDTypes), std::end(Types::kDTypes)};
}

// Results that threads add to can differ in their last bits from one run to the next.
enum class Repeatable { kAlways, kOnCpu };

inline const char* RepeatabilityText(Repeatable repeatable) {
  return repeatable == Repeatable::kAlways
             ? "Deterministic."
             : "Deterministic on the CPU; a GPU adds in no fixed order.";
}

// For the op that takes the gradient for a linear op's output to the gradient for its input.
inline OpSchema AdjointSchema(OpSchema schema, Repeatable repeatable) {
  schema.doc = Text("From the gradient for the output of ", schema.name,
                    ", the gradient for its input. ", RepeatabilityText(repeatable));
  schema.name += "_gradient";
  schema.dtypes = DTypesOf<FloatTypes>();
  schema.outputs = {{"gradient", "In the input's dtype."}};
  return schema;
}

// For an op that takes what `schema` takes, and the gradient for its output as a last argument.
inline OpSchema GradientSchema(OpSchema schema, const std::string& suffix, const std::string& of,
                               std::vector<opwell::OutputSchema> outputs) {
  const std::vector<int64_t> any_shape(schema.input_axes.size(), -1);
  schema.args.push_back({"gradient",
                         Text("For the output of ", schema.name, ", in its dtype and shape."),
                         ArgKind::kData, any_shape});
  schema.doc = Text("From the input of ", schema.name, ", the gradient for its ", of, ". ",
                    RepeatabilityText(Repeatable::kAlways));
  schema.name += suffix;
  std::erase_if(schema.dtypes, [](DType dtype) { return !FloatTypes::Has(dtype); });
  schema.outputs = std::move(outputs);
  return schema;
}

// The size of a forward op's input, for a gradient that cannot tell it from its own.
inline AttrSchema InputShapeAttr() {
  return {.name = "input_shape",
          .doc = "The height and width of the forward op's input.",
          .type = AttrType::kInts,
          .length = 2,
          .min = 0,
          .max = INT32_MAX};
}

inline absl::Status CheckSpec(std::string_view name, const TensorSpec& given,
                              const TensorSpec& wanted) {
  if (given == wanted) return absl::OkStatus();
  return Invalid(name, " is ", given, "; it must be ", wanted);
}

inline absl::Status CheckColour(std::string_view name, std::span<const double> colour,
                                const TensorSpec& image) {
  if (colour.size() == 1 || std::ssize(colour) == image.dims[2]) return absl::OkStatus();
  return Invalid(name, " has ", colour.size(), " values; it must have 1, or one for each of the ",
                 image.dims[2], " channels");
}

}  // namespace opwelld
