// Region lifetimes, through the side socket and the run handler, for ThreadSanitizer.
#include <sys/socket.h>

#include <algorithm>
#include <filesystem>
#include <future>
#include <random>
#include <thread>

#include "kernels/cpu/cpu_device.h"
#include "kernels/ops/builtin_ops.h"
#include "server/region_server.h"
#include "server/run_handler.h"
#include "tests/support/status_matchers.h"

namespace opwelld {
namespace {

using absl::StatusCode;

constexpr int64_t kPage = 64 * kKiB;

class RegionsTest : public testing::Test {
 protected:
  ~RegionsTest() override { std::filesystem::remove(path_); }

  static Devices OneCpu() {
    Devices devices;
    devices.push_back(OpenCpuDevice(2));
    return devices;
  }

  std::vector<opwell::UniqueFd> Listeners() const {
    std::vector<opwell::UniqueFd> listeners;
    listeners.push_back(*opwell::ListenUnix(path_, SOCK_SEQPACKET));
    return listeners;
  }

  // Asks for a region and flips a row in it, hanging up or cancelling at a random moment.
  void UseARegion(std::mt19937& random) {
    opwell::UniqueFd link = *opwell::ConnectUnix(path_, SOCK_SEQPACKET, std::chrono::seconds(60));
    v1::RegionRequest asked;
    asked.set_size(kPage);
    ASSERT_OK(SendPacket(link, {asked.SerializeAsString()}));
    const opwell::Packet packet = *ReceivePacket(link);
    v1::RegionResponse granted;
    ASSERT_TRUE(granted.ParseFromString(packet.bytes));
    if (granted.region() == 0) return;
    const opwell::Mapping memory = *MapShared(packet.attached, granted.size());
    constexpr int kWidth = 1000;
    EXPECT_EQ(std::count(memory.get(), memory.get() + kPage, std::byte{0}), kPage);
    std::generate_n(memory.get(), kWidth, [&] { return static_cast<std::byte>(random()); });

    v1::RunRequest request;
    request.add_steps()->set_op("flip");
    v1::Tensor& input = *request.add_inputs();
    input.set_dtype(v1::D_TYPE_UINT8);
    for (const int size : {1, 1, kWidth, 1}) input.add_shape(size);
    input.mutable_slice()->set_region(granted.region());
    input.mutable_slice()->set_size(kWidth);
    *request.mutable_output_space() = input.slice();
    request.mutable_output_space()->set_offset(1024);

    if (random() % 4 == 0) link = {};
    RunHandler handler;
    v1::RunResponse response;
    const auto done = std::make_shared<std::promise<absl::Status>>();
    std::jthread meddler([&, choice = random() % 3] {
      if (choice == 0) handler.Cancel();
      if (choice == 1) link = {};
    });
    handler.Start(backend_, request, "test", Time::max(), response,
                  [done](const absl::Status& status) { done->set_value(status); });
    const absl::Status status = done->get_future().get();
    if (!status.ok()) {
      EXPECT_THAT(status.code(), testing::AnyOf(StatusCode::kNotFound, StatusCode::kCancelled));
      return;
    }
    ++finished_;
    EXPECT_TRUE(std::equal(memory.get(), memory.get() + kWidth,
                           std::reverse_iterator(memory.get() + 1024 + kWidth)));
  }

  const std::string path_ = Text(testing::TempDir(), "opwell-", opwell::UnguessableNumber());
  const OpList ops_ = BuiltinOps();
  Devices devices_ = OneCpu();
  RegionTable regions_{*devices_[0], 16 * kPage};
  std::unique_ptr<Scheduler> scheduler_ = *Scheduler::Create(
      devices_, {.device_bytes = kMiB}, std::chrono::steady_clock::now, [](const absl::Status&) {});
  Metrics metrics_;
  Health health_;
  const Backend backend_{ops_, regions_, *scheduler_, *devices_[0], metrics_, health_};
  std::optional<RegionServer> server_{std::in_place, regions_, Listeners(), 100};
  std::atomic<int> finished_ = 0;
};

TEST_F(RegionsTest, AJobKeepsItsRegionWhateverTheClientDoes) {
  std::vector<std::jthread> clients(4);
  for (int seed = 0; std::jthread & client : clients) {
    client = std::jthread([this, random = std::mt19937(++seed)]() mutable {
      for (int i = 0; i < 150; ++i) UseARegion(random);
    });
  }
  clients.clear();
  server_.reset();
  EXPECT_GT(finished_, 0);
  EXPECT_EQ(regions_.used_bytes(), 0);
}

TEST_F(RegionsTest, OneClientCannotTakeThemAll) {
  EXPECT_TRUE(Fails(regions_.Create("greedy", 13 * kPage, 0), StatusCode::kResourceExhausted,
                    "three quarters"));
  std::vector<SharedRegion> held;
  while (true) {
    const auto created = regions_.Create("greedy", kPage, 100 * kPage);
    if (!created.ok()) break;
    held.push_back(created->region);
  }
  EXPECT_OK(regions_.Create("modest", 4 * kPage, 0).status());
  held.clear();
  EXPECT_OK(regions_.Create("greedy", 12 * kPage, 0).status());
}

}  // namespace
}  // namespace opwelld
