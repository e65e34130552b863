#include "opwell/client.h"

#include <algorithm>
#include <future>

#include "client/cli/files.h"
#include "opwell/pipeline_steps.h"
#include "opwell/steps.h"
#include "tests/client/cpp/calls.h"
#include "tests/client/cpp/daemon_process.h"

namespace opwell {
namespace {

using absl::StatusCode;
using std::chrono::milliseconds;
using testing::ElementsAre;

// The parameter says whether to use shared memory.
class TransportTest : public testing::TestWithParam<bool> {
 protected:
  void TearDown() override {
    const TransportCounts counts = client_.transport_counts();
    EXPECT_EQ(GetParam() ? counts.inline_bytes : counts.shared, 0);
  }

  DaemonProcess daemon_;
  Client client_ = daemon_.Connect(GetParam());
};
INSTANTIATE_TEST_SUITE_P(Shared, TransportTest, testing::Bool());

TEST_P(TransportTest, MixedSizesInManyPiecesKeepTheirOrderAndParameters) {
  const TensorList inputs = {Images(30, 500), Images(0, 3), Images(1, 2500), Images(9000, 3)};
  std::vector<Shift> shifts(9031);
  for (size_t i = 0; i < shifts.size(); ++i) shifts[i].dx = static_cast<float>(i % 3);
  const absl::StatusOr<Response> response = client_.Run({inputs, {steps::Translate(shifts)}});
  ASSERT_OK(response);

  const auto items_of = [](const TensorList& tensors) {
    TensorList items;
    for (const Tensor& tensor : tensors) {
      for (int64_t i = 0; i < tensor.shape()[0]; ++i) items.push_back(tensor.Slice(i, i + 1));
    }
    return items;
  };
  const TensorList before = items_of(inputs), after = items_of(response->outputs.at(0));
  ASSERT_EQ(after.size(), before.size());
  for (int i = 0; i < std::ssize(after); ++i)
    ASSERT_TRUE(IsShifted(after[i], before[i], i % 3)) << i;
}

TEST_P(TransportTest, DistancesAndLabelsThatCountOnThroughEveryPiece) {
  const Tensor masks = *Tensor::Create(DType::kUint8, {9000, 1, 3, 1});
  for (int64_t i = 0; i < masks.bytes(); ++i) masks.As<uint8_t>()[i] = i % 3 == 1 ? 0 : 7;
  const Tensor labels = client_.Apply(masks, {steps::ConnectedComponents()}).value();
  const std::span<int32_t> last = labels.Slice(8999, 9000).As<int32_t>();
  EXPECT_THAT(std::vector(last.begin(), last.end()), ElementsAre(17999, 0, 18000));
  const Tensor distances =
      client_.Apply(masks, {steps::EuclideanDistTransform(DType::kFloat64)}).value();
  EXPECT_EQ(distances.As<double>().back(), 1);
}

TEST_P(TransportTest, InputsWithAndWithoutOwners) {
  const TensorList owned = {Images(1, 300), Images(1, 5), Images(1, 301), Images(1, 302)};
  TensorList inputs = owned;
  for (const int i : {1, 2}) {
    inputs[i] = *Tensor::Wrap(DType::kUint8, owned[i].shape(), owned[i].data());
  }
  const TensorList outputs = client_.Run({inputs, {Right(1)}}).value().outputs.at(0);
  ASSERT_EQ(outputs.size(), owned.size());
  for (size_t i = 0; i < owned.size(); ++i) EXPECT_TRUE(IsShifted(outputs[i], owned[i], 1)) << i;
}

TEST_P(TransportTest, AnEmptyBatch) {
  EXPECT_TRUE(IsShifted(client_.Apply(Images(0, 5), {Right(1)}), Images(0, 5), 1));
}

TEST_P(TransportTest, SeveralOutputsAndAnItemThatFailsAlone) {
  const Tensor images = Images(6, 1000);
  images.Slice(5, 6).As<uint8_t>()[0] = 255;
  Request request{{images}, {Right(0), Probe(images)}, {{.name = "total"}, {.step = 0}}};
  EXPECT_TRUE(Fails(client_.Run(request), StatusCode::kInvalidArgument,
                    "item 5: probe: the input holds 255"));

  request.partial_results = true;
  const absl::StatusOr<Response> response = client_.Run(request);
  ASSERT_OK(response);
  ASSERT_EQ(response->errors.size(), 1);
  EXPECT_EQ(response->errors[0].item, 5);
  int32_t first_total = 0;
  const Tensor first = images.Slice(0, 1);
  for (const uint8_t value : first.As<uint8_t>()) first_total += value;
  const Tensor totals = *Tensor::Concatenate(response->outputs.at(0));
  EXPECT_EQ(totals.As<int32_t>()[0], first_total);
  EXPECT_EQ(totals.As<int32_t>()[5], 0);
  EXPECT_TRUE(
      IsShifted(Tensor::Concatenate(response->outputs.at(1))->Slice(0, 5), images.Slice(0, 5), 0));
}

TEST_P(TransportTest, WarningsKeepTheirItemsAcrossPieces) {
  const std::string whole = *cli::EncodeJpeg(*Images(1, 16).Reshape({16, 16, 1}));
  // The scan ends early, but the end marker is there.
  const std::string cut = whole.substr(0, whole.size() - 10) + "\xFF\xD9";
  std::vector<std::string> files(9000, whole);
  files[3] = files[8999] = cut;
  const absl::StatusOr<Response> response =
      client_.Run({EncodedFiles(std::move(files)), {steps::DecodeImage()}});
  ASSERT_OK(response);
  const auto warning_for = [](int64_t item) {
    return testing::FieldsAre(item, testing::HasSubstr("JPEG"));
  };
  EXPECT_THAT(response->warnings, ElementsAre(warning_for(3), warning_for(8999)));
  EXPECT_TRUE(response->errors.empty());
}

TEST_P(TransportTest, BlockingAndAsynchronousCallsFromSeveralThreads) {
  const auto call = [this](int caller) {
    const Tensor images = Images(2, 90 + caller, caller);
    std::vector<std::future<absl::StatusOr<Response>>> futures(30);
    for (int dx = 0; dx < 30; ++dx) futures[dx] = client_.RunAsync({{images}, {Right(dx)}});
    for (int dx = 0; dx < 30; ++dx) {
      EXPECT_TRUE(IsShifted(client_.Apply(images, {Right(dx)}), images, dx));
      EXPECT_TRUE(IsShifted(futures[dx].get().value().outputs.at(0).at(0), images, dx));
    }
  };
  const std::jthread first(call, 1), second(call, 2), third(call, 3);
}

TEST_P(TransportTest, ACancelledOrExpiredCallNeverRunsAndGivesUpItsRegion) {
  const Tensor images = Images(1, 100);
  std::promise<absl::Status> ended;
  const PendingCall call = client_.RunAsync(
      {{images}, {Probe(images, 1500)}},
      [&](const absl::StatusOr<Response>& result) { ended.set_value(result.status()); });
  ASSERT_TRUE(Eventually(client_, [](const DaemonInfo& info) { return info.queue_bytes > 0; }));
  call.Cancel();
  EXPECT_TRUE(Fails(ended.get_future().get(), StatusCode::kCancelled));
  EXPECT_TRUE(
      Fails(client_.Run(
                {.inputs = {images}, .steps = {Probe(images, 1000)}, .timeout = milliseconds(200)}),
            StatusCode::kDeadlineExceeded));
  EXPECT_TRUE(Eventually(client_, [](const DaemonInfo& info) {
    return info.queue_bytes == 0 && info.shared_memory_bytes == 0;
  }));
  EXPECT_EQ(client_.GetInfo()->devices.at(0).items, 0);
  EXPECT_TRUE(IsShifted(client_.Apply(images, {Right(1)}), images, 1));
}

TEST_P(TransportTest, ResultsOutliveTheDaemonAndTheClientCarriesOn) {
  const Tensor images = Images(2, 100);
  const absl::StatusOr<Tensor> before = client_.Apply(images, {Right(1)});
  daemon_.KillAndRestart();
  EXPECT_TRUE(IsShifted(client_.Apply(*before, {Right(2)}), images, 3));
  EXPECT_TRUE(IsShifted(before, images, 1));
}

TEST_P(TransportTest, ACallWaitsForADaemonThatIsAway) {
  const Tensor images = Images(2, 100);
  ASSERT_OK(client_.Ping());
  auto slow = client_.RunAsync({{images}, {Probe(images, 500), Right(1)}});
  ASSERT_TRUE(Eventually(client_, [](const DaemonInfo& info) { return info.queue_bytes > 0; }));
  daemon_.KillAndRestart(milliseconds(300));
  EXPECT_OK(slow.get().status());
  EXPECT_TRUE(IsShifted(client_.Apply(images, {Right(1)}), images, 1));
}

TEST(Client, DestroyingItEndsItsCallsButNotItsResults) {
  const DaemonProcess daemon;
  const Tensor images = Images(1, 100);
  std::future<absl::StatusOr<Response>> slow;
  absl::StatusOr<Tensor> held;
  {
    const Client client = daemon.Connect();
    held = client.Apply(images, {Right(1)});
    slow = client.RunAsync({{images}, {Probe(images, 1000)}});
  }
  EXPECT_TRUE(Fails(slow.get(), StatusCode::kCancelled));
  EXPECT_TRUE(Eventually(daemon.Connect(),
                         [](const DaemonInfo& info) { return info.shared_memory_bytes == 0; }));
  EXPECT_TRUE(IsShifted(held, images, 1));
}

TEST(Client, AllocatedTensorsNeedNoCopyAndAFullPoolFallsBack) {
  // Room for the input and one result, but not for a copy of the input, or a second result.
  const DaemonProcess daemon({"--shared-memory=28MiB"});
  const Client client = daemon.Connect();
  const Tensor input = Patterned(*client.Allocate(DType::kUint8, {9, 1024, 1024, 1}));
  const absl::StatusOr<Tensor> first = client.Apply(input, {Right(1)});
  EXPECT_EQ(client.transport_counts().inline_bytes, 0);
  const absl::StatusOr<Tensor> second = client.Apply(input, {Right(2)});
  EXPECT_TRUE(IsShifted(first, input, 1));
  EXPECT_TRUE(IsShifted(second, input, 2));
  EXPECT_GT(client.transport_counts().fallbacks, 0);
}

TEST(Client, ManyHeldResultsFitInOneRegion) {
  const DaemonProcess daemon;
  const Client client = daemon.Connect();
  const Tensor images = Images(1, 700);
  TensorList held;
  for (int dx = 0; dx < 100; ++dx) held.push_back(client.Apply(images, {Right(dx)}).value());
  EXPECT_EQ(client.GetInfo()->shared_memory_bytes, 16 << 20);
  for (int dx = 0; dx < 100; ++dx) EXPECT_TRUE(IsShifted(held[dx], images, dx));
  EXPECT_EQ(client.transport_counts().shared, 100);
}

TEST(Client, InlinePiecesAdaptToASmallQueueAndToLargeOutputs) {
  const DaemonProcess daemon({"--queue-memory=12MiB"});
  const Client client = daemon.Connect(/*shared_memory=*/false);
  const Tensor dots = Images(100, 1);
  const absl::StatusOr<Tensor> large =
      client.Apply(dots, {steps::Transform({{}}, {}, ImageSize{1024, 1000})});
  ASSERT_OK(large);
  for (int i = 0; i < 100; ++i) EXPECT_EQ(large->Slice(i, i + 1).As<uint8_t>().back(), i);
  EXPECT_EQ(client.transport_counts().inline_bytes, 25);
}

TEST(Client, AForkedChildAllocatesApartFromItsParent) {
  const DaemonProcess daemon;
  const Client client = daemon.Connect();
  ASSERT_OK(client.Allocate(DType::kUint8, {1}));
  const pid_t child = fork();
  const auto mine = client.Allocate(DType::kUint8, {1})->As<uint8_t>();
  if (child == 0) {
    mine[0] = 1;
    _exit(0);
  }
  waitpid(child, nullptr, 0);
  EXPECT_EQ(mine[0], 0);
}

TEST(Client, MalformedRequestsFailBeforeAnyCall) {
  const Client client = *Client::Create({"unix:/nonexistent/opwelld.sock"});
  constexpr auto kInvalid = StatusCode::kInvalidArgument;
  EXPECT_TRUE(Fails(client.RunAsync({}).get(), kInvalid, "inputs has no tensor"));
  EXPECT_TRUE(
      Fails(client.Apply(*Tensor::Create(DType::kUint8, {}), {Right(1)}), kInvalid, "axis 0"));
  EXPECT_TRUE(Fails(client.Apply(Images(3, 2), {steps::Rotate({1, 2})}), kInvalid,
                    "angles has values for 2 items"));
  EXPECT_TRUE(Fails(Client::Create({"nowhere"}), kInvalid, "is not unix:PATH"));
  EXPECT_TRUE(Fails(Tensor::Create(DType::kUint8, {-1}), kInvalid, "negative"));
  EXPECT_TRUE(Fails(client.Apply(Images(1, 2), {Right(1)}), StatusCode::kUnavailable,
                    "no daemon is serving at unix:/nonexistent/opwelld.sock"));
}

}  // namespace
}  // namespace opwell
