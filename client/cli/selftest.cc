// Each case runs on generated inputs, and each of its outputs is reduced to a few sums with random
// signs. The expected sums were recorded from the CPU device, which the conformance suite checks
// against independent references.
#include <algorithm>
#include <array>
#include <cmath>
#include <iostream>
#include <map>
#include <random>
#include <set>
#include <utility>
#include <vector>

#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cli/files.h"
#include "client/cli/op_parser.h"
#include "common/status.h"
#include "opwell/pipeline_steps.h"

namespace opwell::cli {
namespace {

struct Case {
  // Such as "uint8:37x53x3", for two items. After it, NAME=... for each tensor argument.
  const char* tensors;
  // As --op takes them, with spaces between.
  const char* ops;
};

constexpr Case kCases[] = {
#include "client/cli/selftest_cases.inc"
};

// The sum of the squares, then three sums with random signs.
using Sums = std::array<double, 4>;

// For each case, the sums of each output of its last step.
const std::vector<Sums> kAnswers[] = {
#include "client/cli/selftest_answers.inc"
};
static_assert(std::size(kAnswers) == std::size(kCases), "run scripts/record-selftest.sh");

// A grey PNG of one row: 10, 20, 30, 40.
constexpr char kPng[] =
    "\x89\x50\x4e\x47\x0d\x0a\x1a\x0a\x00\x00\x00\x0d\x49\x48\x44\x52\x00\x00"
    "\x00\x04\x00\x00\x00\x01\x08\x00\x00\x00\x00\xdc\x57\x50\x11\x00\x00\x00"
    "\x0d\x49\x44\x41\x54\x78\x9c\x63\xe0\x12\x91\xd3\x00\x00\x00\xcd\x00\x65"
    "\x6a\x99\x84\x42\x00\x00\x00\x00\x49\x45\x4e\x44\xae\x42\x60\x82";

// Noise, in a scan that a GPU's decoder spreads over several blocks of threads.
absl::StatusOr<TensorList> MakeJpeg(std::mt19937& random) {
  OPWELL_ASSIGN_OR_RETURN(const Tensor image, Tensor::Create(DType::kUint8, {211, 307, 3}));
  for (uint8_t& value : image.As<uint8_t>()) value = 100 + random() % 24;
  OPWELL_ASSIGN_OR_RETURN(std::string file, EncodeJpeg(image));
  return EncodedFiles({std::move(file)});
}

// From "png", "jpeg", DTYPE:SHAPE or DTYPE:SHAPE:HIGH, with values from 0 up to HIGH, or 256.
absl::StatusOr<TensorList> MakeTensor(const std::string& text, std::mt19937& random) {
  if (text == "png") return EncodedFiles({std::string(kPng, sizeof(kPng) - 1)});
  if (text == "jpeg") return MakeJpeg(random);
  const std::vector<std::string> parts = absl::StrSplit(text, ':');
  Shape shape = {2};
  for (const absl::string_view size : absl::StrSplit(parts[1], 'x'))
    shape.push_back(std::stoi(std::string(size)));
  const std::optional<DType> dtype = DTypeFromName(parts[0]);
  if (!dtype) return Invalid(parts[0], " is not a dtype");
  OPWELL_ASSIGN_OR_RETURN(const Tensor tensor, Tensor::Create(*dtype, shape));
  const uint32_t high = parts.size() > 2 ? std::stoi(parts[2]) : 256;
  if (tensor.dtype() == DType::kUint8) {
    for (uint8_t& value : tensor.As<uint8_t>()) value = random() % high;
  } else if (tensor.dtype() == DType::kFloat16) {
    constexpr uint16_t kBitsOf256 = 0x5C00;
    for (uint16_t& bits : tensor.As<uint16_t>()) bits = random() % kBitsOf256;
  } else {
    for (float& value : tensor.As<float>())
      value = static_cast<float>(random() % (high << 8)) / 256;
  }
  return TensorList{tensor};
}

template <class T>
void AddTo(Sums& sums, const Tensor& tensor) {
  std::mt19937 random(1);
  for (const T element : tensor.As<T>()) {
    const auto value = static_cast<double>(element);
    const uint32_t signs = random();
    sums[0] += value * value;
    for (size_t i = 1; i < sums.size(); ++i) sums[i] += (signs >> i & 1) != 0 ? value : -value;
  }
}

struct Outcome {
  Sums sums{};
  // Integers and 16-bit floats must be equal to the bit.
  bool exact = true;
};

absl::StatusOr<Outcome> Summarize(const TensorList& output) {
  Outcome outcome;
  for (const Tensor& tensor : output) {
    const DType dtype = tensor.dtype();
    outcome.exact = dtype != DType::kFloat32 && dtype != DType::kComplex64;
    if (!outcome.exact) {
      AddTo<float>(outcome.sums, tensor);
    } else if (dtype == DType::kInt32) {
      AddTo<int32_t>(outcome.sums, tensor);
    } else if (SizeOf(dtype) <= 2) {
      AddTo<uint8_t>(outcome.sums, tensor);
    } else {
      return absl::UnimplementedError(Text("the self-test cannot check an output of ", dtype));
    }
  }
  return outcome;
}

// Returns an outcome for each output of the last step.
absl::StatusOr<std::vector<Outcome>> RunCase(const Client& client, const Case& test,
                                             std::vector<Step> steps,
                                             const std::vector<OpSchema>& ops) {
  std::mt19937 random(0);
  Request request{.steps = std::move(steps)};
  for (const OpSchema& op : ops) {
    if (op.name != request.steps.back().op) continue;
    for (const OutputSchema& output : op.outputs) request.outputs.push_back({.name = output.name});
  }
  for (const absl::string_view word : absl::StrSplit(test.tensors, ' ')) {
    const std::pair<std::string, std::string> named = absl::StrSplit(word, '=');
    TensorList& list = named.second.empty() ? request.inputs : request.steps[0].args[named.first];
    OPWELL_ASSIGN_OR_RETURN(list,
                            MakeTensor(named.second.empty() ? named.first : named.second, random));
  }
  OPWELL_ASSIGN_OR_RETURN(const Response response, client.Run(std::move(request)));
  std::vector<Outcome> outcomes;
  for (const TensorList& output : response.outputs) {
    OPWELL_ASSIGN_OR_RETURN(outcomes.emplace_back(), Summarize(output));
  }
  return outcomes;
}

bool Matches(const Outcome& outcome, const Sums& known) {
  // Relative to the result's Euclidean norm. It allows for another FFT library or order of adding.
  const double tolerance = outcome.exact ? 0 : 2e-5 * std::sqrt(known[0]);
  for (size_t i = 1; i < known.size(); ++i) {
    if (!(std::abs(outcome.sums[i] - known[i]) <= tolerance)) return false;
  }
  return true;
}

absl::Status Compare(const std::vector<Outcome>& outcomes, const std::vector<Sums>& known) {
  if (std::ranges::equal(outcomes, known, Matches)) return absl::OkStatus();
  return absl::DataLossError("the result is wrong");
}

// Prints one line of selftest_answers.inc.
void PrintAnswer(const std::vector<Outcome>& outcomes) {
  const char* separator = "{";
  for (const auto& [sums, exact] : outcomes) {
    std::cout << absl::StrFormat("%s{%.6g, %.12g, %.12g, %.12g}", std::exchange(separator, ", "),
                                 sums[0], sums[1], sums[2], sums[3]);
  }
  std::cout << "},\n";
}

}  // namespace

absl::Status RunSelfTest(const Client& client, bool record, bool json) {
  OPWELL_ASSIGN_OR_RETURN(const DaemonInfo info, client.GetInfo());
  OPWELL_ASSIGN_OR_RETURN(const std::vector<OpSchema> ops, client.ListOps());
  std::set<std::string> passed;
  std::map<std::string, std::string> failed, skipped;
  if (record) std::cout << "// Made by `opwell selftest --record`, from the CPU device.\n";
  for (size_t i = 0; i < std::size(kCases); ++i) {
    const std::vector<std::string> texts = absl::StrSplit(kCases[i].ops, ' ');
    OPWELL_ASSIGN_OR_RETURN(const std::vector<Step> steps, ParseSteps(texts, ops));
    const absl::StatusOr<std::vector<Outcome>> outcomes = RunCase(client, kCases[i], steps, ops);
    if (record) {
      if (!outcomes.ok()) return Within(outcomes.status(), kCases[i].ops);
      PrintAnswer(*outcomes);
      continue;
    }
    absl::Status status = outcomes.ok() ? Compare(*outcomes, kAnswers[i]) : outcomes.status();
    if (absl::IsUnavailable(status)) return Within(status, kCases[i].ops);
    const std::string& op = steps[0].op;
    if (absl::IsFailedPrecondition(status)) {
      skipped[op] = std::string(status.message());
      continue;
    }
    passed.insert(op);
    if (!status.ok())
      failed[op] = Text(status.message(), " (", kCases[i].ops, " on ", kCases[i].tensors, ')');
  }
  if (record) return absl::OkStatus();
  for (const OpSchema& op : ops) {
    if (!passed.contains(op.name)) skipped.emplace(op.name, "this program has no case for it");
    if (failed.contains(op.name)) skipped.erase(op.name);
    if (failed.contains(op.name) || skipped.contains(op.name)) passed.erase(op.name);
  }

  if (json) {
    std::cout << nlohmann::json{{"passed", passed}, {"failed", failed}, {"skipped", skipped}}.dump(
                     2)
              << '\n';
  } else {
    for (const DeviceSummary& device : info.devices)
      std::cout << device.name << ": " << device.model << '\n';
    for (const auto& [op, why] : failed) std::cout << "FAILED " << op << ": " << why << '\n';
    for (const auto& [op, why] : skipped) std::cout << "skipped " << op << ": " << why << '\n';
    std::cout << passed.size() << " ops passed, " << failed.size() << " failed, " << skipped.size()
              << " were skipped\n";
  }
  if (!failed.empty()) return absl::DataLossError("the self-test failed");
  if (skipped.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError("the self-test is incomplete, because ops were skipped");
}

}  // namespace opwell::cli
