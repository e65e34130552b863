#include "kernels/core/op.h"

namespace opwelld {

absl::StatusOr<const OpDef*> FindOp(const OpList& ops, std::string_view name) {
  for (const OpDef& op : ops) {
    if (op.schema.name == name) return &op;
  }
  return Invalid("unknown op ", Quoted(name), "; the ops are ",
                 Listed(ops, [](const OpDef& op) { return op.schema.name; }));
}

}  // namespace opwelld
