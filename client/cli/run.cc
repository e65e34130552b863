#include "client/cli/commands.h"
#include "client/cli/files.h"
#include "client/cli/op_parser.h"
#include "common/shape.h"
#include "common/status.h"

namespace opwell::cli {

absl::Status RunOnFile(const Client& client, const RunOptions& options) {
  OPWELL_RETURN_IF_ERROR(CheckOutputName(options.output));
  OPWELL_ASSIGN_OR_RETURN(const Tensor input, ReadTensorFile(options.input));
  OPWELL_ASSIGN_OR_RETURN(const std::vector<OpSchema> ops, client.ListOps());
  OPWELL_ASSIGN_OR_RETURN(std::vector<Step> steps, ParseSteps(options.ops, ops));
  OPWELL_ASSIGN_OR_RETURN(const OpSchema* first, FindSchema(ops, steps.at(0).op));

  // Only an op on lists of points has items of two axes.
  const size_t rank = input.shape().size(), item_rank = first->input_axes.size() == 2 ? 2 : 3;
  if (rank < 2 || rank > item_rank + 1) {
    return Invalid(
        options.input, ": shape is ", ShapeText(input.shape()), "; it must be ",
        item_rank == 2
            ? "[points, axes] or [count, points, axes]"
            : "[height, width], [height, width, channels] or [count, height, width, channels]");
  }
  Shape shape = input.shape();
  if (rank < item_rank) shape.push_back(1);
  if (rank <= item_rank) shape.insert(shape.begin(), 1);
  OPWELL_ASSIGN_OR_RETURN(const Tensor batch, input.Reshape(shape));
  OPWELL_ASSIGN_OR_RETURN(const Tensor result, client.Apply(batch, std::move(steps)));

  shape = result.shape();
  if (rank <= item_rank) shape.erase(shape.begin());
  if (rank < item_rank && shape.size() == 3 && shape.back() == 1) shape.pop_back();
  OPWELL_ASSIGN_OR_RETURN(const Tensor output, result.Reshape(shape));
  return WriteTensorFile(options.output, output);
}

}  // namespace opwell::cli
