#include <atomic>
#include <cstring>
#include <random>
#include <thread>
#include <vector>

#include <hwy/targets.h>

#include "kernels/core/element.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/ops/builtin_ops.h"
#include "kernels/ops/warp/params.h"
#include "tests/support/status_matchers.h"

namespace opwelld {
namespace {

TEST(ThreadPool, RunsEveryRowOnceForCallersThatShareIt) {
  ThreadPool pool(4);
  const auto call_repeatedly = [&] {
    const std::vector<int> heights = {0, 1, 700, 13};
    for (int round = 0; round < 200; ++round) {
      std::vector<std::vector<int>> visits(heights.size());
      for (size_t i = 0; i < heights.size(); ++i) visits[i].resize(heights[i]);
      pool.ForEachBand(
          4,
          [&](int item) {
            return ThreadPool::Rows{heights[item], int64_t{100} * round};
          },
          [&](int item, int begin, int end) {
            for (int row = begin; row < end; ++row) ++visits[item][row];
          });
      for (const std::vector<int>& rows : visits) ASSERT_THAT(rows, testing::Each(1));
    }
  };
  const std::jthread other(call_repeatedly);
  call_repeatedly();
}

TEST(Float16, RoundsToNearestEven) {
  EXPECT_EQ(ToFloat16(1 + 0x1p-11F).bits, 0x3C00);
  EXPECT_EQ(ToFloat16(1 + 0x3p-11F).bits, 0x3C02);
  EXPECT_EQ(ToFloat16(0x1p-25F).bits, 0);
  EXPECT_EQ(ToFloat16(0x3p-25F).bits, 2);
  EXPECT_EQ(ToFloat16(65519).bits, 0x7BFF);
  EXPECT_EQ(ToFloat16(-65520).bits, 0xFC00);
}

using Results = std::vector<std::vector<uint8_t>>;

// The conformance suite holds the best target to the references; this holds the others to the best.
void ExpectTheSameOnEveryTarget(absl::FunctionRef<Results()> run) {
  const Results best = run();
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    EXPECT_TRUE(run() == best) << hwy::TargetName(target);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(WarpOnCpu, EveryVectorTargetGivesTheSameBytes) {
  const OpList ops = BuiltinOps();
  const OpDef& rotate = **FindOp(ops, "rotate");
  ThreadPool pool(1);
  std::mt19937 random(2);
  std::vector<uint8_t> pixels(size_t{19} * 37 * 5 * sizeof(double));
  // Without these bits no float is NaN, whose payload may differ.
  for (uint8_t& byte : pixels) byte = random() & 0xBF;
  const TensorSpec scalar = MakeSpec(DType::kFloat64, {});
  const std::vector<double> angle = {0.7};

  const auto run_everything = [&] {
    Results results;
    for (const DType dtype : warp::Types::kDTypes) {
      for (int variant = 0; variant < 20; ++variant) {
        const Attrs attrs = *Attrs::Check(
            rotate.schema.attrs, {{"interpolation", variant % 2 == 0 ? "nearest" : "bilinear"},
                                  {"fill_mode", variant % 4 < 2 ? "constant" : "reflect"}});
        const TensorSpec image = MakeSpec(dtype, {19, 37, 1 + variant / 4});
        const Plan plan = *rotate.plan({image, attrs, {{{&scalar, angle}}}});
        const TensorView in{pixels.data(), &image};
        const TensorView out{results.emplace_back(BytesOf(image)).data(), &image};
        const Item item{&in, &out, 1, 1, plan.params.data(), plan.params.bytes()};
        plan.kernel->run_on_cpu(pool, {&item, 1, plan.variant});
      }
    }
    return results;
  };
  ExpectTheSameOnEveryTarget(run_everything);
}

TEST(DistanceOnCpu, EveryVectorTargetGivesTheSameBytes) {
  const OpList ops = BuiltinOps();
  const OpDef& op = **FindOp(ops, "euclidean_dist_transform");
  ThreadPool pool(1);
  const TensorSpec mask = MakeSpec(DType::kUint8, {70, 333, 3});
  std::mt19937 random(3);
  std::vector<uint8_t> pixels(BytesOf(mask));
  for (uint8_t& pixel : pixels) pixel = random() % 1500 == 0 ? 0 : 1;

  ExpectTheSameOnEveryTarget([&] {
    Results results;
    for (const char* dtype : {"float16", "float32", "float64"}) {
      const Attrs attrs = *Attrs::Check(op.schema.attrs, {{"dtype", dtype}});
      const Plan plan = *op.plan({mask, attrs, {}});
      const TensorSpec& distances = plan.outputs[0];
      const TensorView in{pixels.data(), &mask};
      const TensorView out{results.emplace_back(BytesOf(distances)).data(), &distances};
      std::vector<uint8_t> scratch(plan.scratch_bytes);
      Item item{&in, &out, 1, 1, plan.params.data(), plan.params.bytes()};
      item.scratch = scratch.data();
      plan.kernel->run_on_cpu(pool, {&item, 1, plan.variant});
    }
    return results;
  });
}

}  // namespace
}  // namespace opwelld
