#include "client/cli/commands.h"
#include "client/cli/files.h"
#include "client/cli/op_parser.h"
#include "common/shape.h"
#include "common/status.h"

namespace opwell::cli {

absl::Status RunOnFile(const Client& client, const RunOptions& options) {
  OPWELL_RETURN_IF_ERROR(CheckOutputName(options.output));
  OPWELL_ASSIGN_OR_RETURN(const Tensor input, ReadTensorFile(options.input));
  const size_t rank = input.shape().size();
  if (rank < 2 || rank > 4) {
    return Invalid(options.input, ": shape is ", ShapeText(input.shape()),
                   "; it must be [height, "
                   "width], [height, width, channels] or [count, height, width, channels]");
  }
  OPWELL_ASSIGN_OR_RETURN(const std::vector<OpSchema> ops, client.ListOps());
  OPWELL_ASSIGN_OR_RETURN(std::vector<Step> steps, ParseSteps(options.ops, ops));

  Shape shape = input.shape();
  if (rank == 2) shape.push_back(1);
  if (rank < 4) shape.insert(shape.begin(), 1);
  OPWELL_ASSIGN_OR_RETURN(const Tensor batch, input.Reshape(shape));
  OPWELL_ASSIGN_OR_RETURN(const Tensor result, client.Apply(batch, std::move(steps)));

  shape = result.shape();
  if (rank < 4) shape.erase(shape.begin());
  if (rank == 2 && shape.size() == 3 && shape.back() == 1) shape.pop_back();
  OPWELL_ASSIGN_OR_RETURN(const Tensor output, result.Reshape(shape));
  return WriteTensorFile(options.output, output);
}

}  // namespace opwell::cli
