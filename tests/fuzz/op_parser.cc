// The CLI's --op.
#include "client/cli/op_parser.h"

#include "kernels/ops/builtin_ops.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::vector<opwell::OpSchema> schemas = [] {
    std::vector<opwell::OpSchema> all;
    for (const opwelld::OpDef& op : opwelld::BuiltinOps()) all.push_back(op.schema);
    return all;
  }();
  const std::string text(reinterpret_cast<const char*>(data), size);
  // That would read a file.
  if (text.find('@') == std::string::npos)
    opwell::cli::ParseSteps({&text, 1}, schemas).IgnoreError();
  return 0;
}
