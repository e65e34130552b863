// What an op takes and gives. The daemon validates against these, and ListOps serves them.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "opwell/dtype.h"

namespace opwell {

// An attribute holds for every item of a step.
using AttrValue = std::variant<bool, int64_t, double, std::string, std::vector<int64_t>>;
using AttrMap = std::map<std::string, AttrValue, std::less<>>;

// In the order of AttrValue's alternatives.
enum class AttrType { kBool, kInt, kFloat, kChoice, kInts };

struct AttrSchema {
  std::string name;
  std::string doc;
  AttrType type = AttrType::kFloat;
  // Without one, the attribute must be given. An empty list stands for "not given".
  std::optional<AttrValue> default_value;
  // For kChoice, in lower case; callers may use any case.
  std::vector<std::string> choices;
  // For kInts; zero if the op checks it.
  int length = 0;
  // For kInt and kInts.
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();
};

enum class ArgKind {
  // A few numbers of any real dtype, such as an angle.
  kParameter,
  // A tensor that goes to the device, such as a flow field.
  kData,
};

// An argument has a value for each item, or one that they all share.
struct ArgSchema {
  std::string name;
  std::string doc;
  ArgKind kind = ArgKind::kParameter;
  // Of one item's value; -1 is any size. For data it is the usual shape, which the op checks
  // itself.
  std::vector<int64_t> shape;
  // Without one, the argument must be given.
  std::vector<double> default_value;
  // Whether a parameter's values must be whole numbers.
  bool integer = false;
};

// One case of an output's dtype.
struct DTypeRule {
  // A dtype's name; the name of a data argument, or of an attribute that holds a dtype's name; or
  // one of the constants below.
  std::string dtype;
  // The rule applies only if these attributes have these values.
  AttrMap when;
};

inline constexpr char kInputDType[] = "input";
// Double precision if the input has it, and single precision otherwise.
inline constexpr char kRealDType[] = "real";
inline constexpr char kComplexDType[] = "complex";

struct OutputSchema {
  std::string name;
  std::string doc;
  // The first rule that applies gives the dtype. If none does, it is the input's.
  std::vector<DTypeRule> dtype;
  // One item's shape, as the expression that opwell.proto describes. If empty, it is the input's.
  std::string shape;
  // The names of the axes, if `shape` is given.
  std::vector<std::string> axes;
  // For int32 labels that are unique across a batch: the output that holds an item's number of
  // labels. The kernel numbers each item from 1, and the scheduler adds an offset to non-zero ones.
  std::string continues_from;
};

// May be the first of a list of axes. It stands for any number of leading axes.
inline constexpr char kAnyAxes[] = "...";

struct OpSchema {
  std::string name;
  std::string doc;
  // The axes of one input item; none if any rank will do.
  std::vector<std::string> input_axes;
  std::vector<DType> dtypes;
  std::vector<AttrSchema> attrs;
  std::vector<ArgSchema> args;
  // The first feeds the next step.
  std::vector<OutputSchema> outputs;
  // Why this daemon cannot run the op, if it cannot.
  std::string unavailable;
  // True if the op moves an image's content, so that masks, boxes and points must follow it.
  bool moves_pixels = false;
};

// Names that every op accepts beside those of its schema. opwell.proto describes them.
inline constexpr char kWhenArg[] = "when";
inline constexpr char kFromStepAttr[] = "from_step";
inline constexpr char kGeometryOutput[] = "geometry";

std::string AttrText(const AttrValue& value);

}  // namespace opwell
