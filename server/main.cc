#include "kernels/ops/builtin_ops.h"
#include "server/daemon.h"

int main(int argc, char** argv) {
  return opwelld::RunDaemon(argc, argv, {.ops = opwelld::BuiltinOps()});
}
