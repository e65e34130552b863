// How much shared memory a client keeps and for how long, and its direct calls.
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <fstream>
#include <future>
#include <set>
#include <sstream>

#include "common/posix.h"
#include "common/shape.h"
#include "tests/client/cpp/calls.h"
#include "tests/client/cpp/daemon_process.h"

namespace opwell {
namespace {

using std::chrono::milliseconds;

struct MappedRegions {
  std::set<std::string> inodes;
  int64_t resident_bytes = 0;
  bool has_address = false;
};

MappedRegions ReadMappedRegions(const void* address = nullptr) {
  MappedRegions regions;
  const int64_t page = sysconf(_SC_PAGESIZE);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("opwell-region") == std::string::npos) continue;
    void *begin = nullptr, *end = nullptr;
    std::string field;
    char dash = 0;
    std::istringstream(line) >> begin >> dash >> end >> field >> field >> field >> field;
    regions.inodes.insert(field);
    regions.has_address |= begin <= address && address < end;
    std::vector<uint8_t> pages((static_cast<char*>(end) - static_cast<char*>(begin)) / page);
    if (mincore(begin, pages.size() * page, pages.data()) != 0) continue;
    regions.resident_bytes += page * std::ranges::count_if(pages, [](int x) { return x & 1; });
  }
  return regions;
}

bool IsShared(const Tensor& tensor) { return ReadMappedRegions(tensor.data()).has_address; }

class SharedMemoryTest : public testing::Test {
 protected:
  bool DaemonComesToHold(int64_t bytes) const {
    return Eventually(client_, [&](const auto& info) { return info.shared_memory_bytes == bytes; });
  }

  void TimeOut(const Tensor& input) const {
    const Request slow{
        .inputs = {input}, .steps = {Probe(input, 600)}, .timeout = milliseconds(200)};
    EXPECT_TRUE(Fails(client_.Run(slow), absl::StatusCode::kDeadlineExceeded));
  }

  DaemonProcess daemon_;
  Client client_ = daemon_.Connect();
  const Tensor small_ = Images(1, 512), large_ = Images(12, 512);
};

TEST_F(SharedMemoryTest, AnIdleClientKeepsOnlyItsArraysAndResults) {
  const Tensor array = Patterned(*client_.Allocate(DType::kUint8, {1, 1024, 1024, 1}));
  ASSERT_OK(client_.Apply(large_, {Right(1)}));
  const absl::StatusOr<Tensor> held = client_.Apply(small_, {Right(1)});
  EXPECT_TRUE(DaemonComesToHold(array.bytes()));
  // The client frees the pages just after it has hung up.
  EXPECT_TRUE(Eventually(client_, [&](const auto&) {
    return ReadMappedRegions().resident_bytes <= array.bytes() + 2 * small_.bytes();
  }));
  EXPECT_TRUE(IsShifted(held, small_, 1));
  EXPECT_TRUE(IsShifted(client_.Apply(array, {Right(2)}), array, 2));
  EXPECT_EQ(client_.transport_counts().inline_bytes, 0);
}

TEST_F(SharedMemoryTest, TwoHugeResultsAreViewsIfTheDaemonHasMemoryToSpare) {
  const Step enlarge = steps::Transform({{}}, {}, ImageSize{2000, 2000});
  TensorList held;
  for (const int count : {36, 35, 35, 35}) {
    held.push_back(client_.Apply(Images(count, 1), {enlarge}).value());
    EXPECT_EQ(IsShared(held.back()), held.size() <= 2) << held.size();
  }
  // A region for each view, and one to work in, unless a slow host has left that idle too long.
  EXPECT_LE(client_.GetInfo()->shared_memory_bytes / (256 << 20), 3);
  for (const Tensor& result : held) EXPECT_EQ(result.As<uint8_t>().back(), result.shape()[0] - 1);
  EXPECT_EQ(client_.transport_counts().shared, 4);
}

TEST_F(SharedMemoryTest, ALongCallIsNotIdleness) {
  ASSERT_OK(client_.Apply(small_, {Right(1)}));
  const std::set<std::string> before = ReadMappedRegions().inodes;
  ASSERT_OK(client_.Apply(small_, {Probe(small_, 2000)}));
  ASSERT_OK(client_.Apply(small_, {Right(1)}));
  EXPECT_EQ(ReadMappedRegions().inodes, before);
}

TEST_F(SharedMemoryTest, ASlowLoopSettlesOnOneRegion) {
  for (int call = 0; call < 2; ++call) {
    ASSERT_OK(client_.Apply(small_, {Right(1)}));
    std::this_thread::sleep_for(milliseconds(2400));
    ASSERT_TRUE(DaemonComesToHold(0));
  }
  ASSERT_OK(client_.Apply(small_, {Right(1)}));
  const std::set<std::string> before = ReadMappedRegions().inodes;
  std::this_thread::sleep_for(milliseconds(2000));
  ASSERT_OK(client_.Apply(small_, {Right(1)}));
  EXPECT_EQ(ReadMappedRegions().inodes, before);
}

TEST_F(SharedMemoryTest, AnArrayStaysZeroCopyAfterATimeout) {
  // Room for the array and a result, but not for a copy of the array too.
  const DaemonProcess daemon({"--shared-memory=7MiB"});
  client_ = daemon.Connect();
  const Tensor array = Patterned(*client_.Allocate(DType::kUint8, {8, 512, 512, 1}));
  TimeOut(array.Slice(0, 1));
  ASSERT_TRUE(DaemonComesToHold(array.bytes()));
  EXPECT_TRUE(IsShifted(client_.Apply(array, {Right(1)}), array, 1));
  EXPECT_EQ(client_.transport_counts().inline_bytes, 0);
  // The daemon stops sooner if no client is connected.
  client_ = daemon_.Connect();
}

TEST_F(SharedMemoryTest, AnArrayOutlivesARestartOfTheDaemon) {
  const Tensor array = Patterned(*client_.Allocate(DType::kUint8, {1, 512, 512, 1}));
  ASSERT_OK(client_.Apply(array, {Right(1)}));
  daemon_.KillAndRestart();
  EXPECT_TRUE(IsShifted(client_.Apply(array, {Right(2)}), array, 2));
  EXPECT_EQ(client_.transport_counts().inline_bytes, 0);
}

TEST_F(SharedMemoryTest, ResultsHeldAcrossTimeoutsKeepOnlyTheirOwnPages) {
  TensorList held;
  for (int dx = 0; dx < 4; ++dx) {
    ASSERT_OK(client_.Apply(large_, {Right(1)}));
    held.push_back(client_.Apply(small_, {Right(dx)}).value());
    TimeOut(small_);
  }
  EXPECT_TRUE(Eventually(client_, [&](const DaemonInfo&) {
    return ReadMappedRegions().resident_bytes <= 5 * small_.bytes();
  }));
  for (int dx = 0; dx < 4; ++dx) EXPECT_TRUE(IsShifted(held[dx], small_, dx));
}

TEST_F(SharedMemoryTest, ATinyResultOfALargeBatchIsCopied) {
  const Tensor corners =
      client_.Apply(large_, {steps::Transform({{}}, {}, ImageSize{4, 4})}).value();
  EXPECT_EQ(corners.bytes(), 192);
  EXPECT_EQ(corners.Slice(11, 12).data()[0], large_.Slice(11, 12).data()[0]);
  EXPECT_FALSE(IsShared(corners));
}

TEST_F(SharedMemoryTest, AResultTakesOnlyItsOwnBytesOfTheOutputSpace) {
  const Tensor other_size = Images(1, 400);
  TensorList held;
  for (int dx = 0; dx < 20; ++dx) {
    held.push_back(client_.Run({{large_, other_size}, {Right(dx)}}).value().outputs.at(0).at(1));
  }
  for (int dx = 0; dx < 20; ++dx) {
    EXPECT_TRUE(IsShared(held[dx])) << dx;
    EXPECT_TRUE(IsShifted(held[dx], other_size, dx));
  }
}

TEST_F(SharedMemoryTest, NeitherSideOfAForkClearsTheOthersResults) {
  absl::StatusOr<Tensor> parents = client_.Apply(small_, {Right(1)});
  absl::StatusOr<Tensor> childs = client_.Apply(small_, {Right(2)});
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  const UniqueFd reader(ends[0]);
  UniqueFd writer(ends[1]);
  const pid_t child = fork();
  (child == 0 ? parents : childs) = Tensor();
  writer = {};
  if (char byte = 0; child == 0) {
    _exit(read(reader.get(), &byte, 1) == 0 && IsShifted(childs, small_, 2) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(IsShifted(parents, small_, 1));
}

// Each region and each direct connection has one.
int SideSockets() {
  int count = 0;
  for (int socket = 0; socket < 1024; ++socket) {
    int type = 0;
    socklen_t size = sizeof(type);
    getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &size);
    count += type == SOCK_SEQPACKET ? 1 : 0;
  }
  return count;
}

// The client's next call is a direct one.
class DirectCallTest : public SharedMemoryTest {
 protected:
  void SetUp() override { MakeDirectConnection(); }

  void MakeDirectConnection() const {
    for (int call = 0; call < 2; ++call) ASSERT_OK(client_.Apply(small_, {Right(1)}));
    // The daemon answers its side socket in order, so it has then granted the connection.
    ASSERT_OK(daemon_.Connect().Allocate(DType::kUint8, {1}));
    ASSERT_OK(client_.Apply(small_, {Right(1)}));
  }
};

TEST_F(DirectCallTest, CancellingOrExpiringClosesTheConnectionAndGivesUpTheRegion) {
  EXPECT_GE(SideSockets(), 2);
  std::promise<absl::Status> ended;
  const PendingCall call = client_.RunAsync(
      {{small_}, {Probe(small_, 1500)}},
      [&](const absl::StatusOr<Response>& result) { ended.set_value(result.status()); });
  ASSERT_TRUE(Eventually(client_, [](const DaemonInfo& info) { return info.queue_bytes > 0; }));
  call.Cancel();
  EXPECT_TRUE(Fails(ended.get_future().get(), absl::StatusCode::kCancelled));
  EXPECT_EQ(SideSockets(), 0);

  MakeDirectConnection();
  TimeOut(small_);
  EXPECT_EQ(SideSockets(), 0);
  EXPECT_TRUE(DaemonComesToHold(0));
}

TEST_F(DirectCallTest, ACallOutlastsARestartOfTheDaemon) {
  auto slow = client_.RunAsync({{small_}, {Probe(small_, 500)}});
  ASSERT_TRUE(Eventually(client_, [](const DaemonInfo& info) { return info.queue_bytes > 0; }));
  daemon_.KillAndRestart();
  EXPECT_OK(slow.get().status());
  MakeDirectConnection();
  daemon_.KillAndRestart();
  EXPECT_TRUE(IsShifted(client_.Apply(small_, {Right(2)}), small_, 2));
}

TEST_F(DirectCallTest, ErrorsAndLongRepliesArrive) {
  const int sockets = SideSockets();
  EXPECT_TRUE(
      Fails(client_.Apply(small_, {{"absent"}}), absl::StatusCode::kInvalidArgument, "absent"));
  EXPECT_EQ(SideSockets(), sockets);
  Request request;
  for (int side = 64; side < 128; ++side) request.inputs.push_back(Images(1, side));
  for (int step = 0; step < 12; ++step) {
    request.steps.push_back(Right(1));
    request.outputs.push_back({step});
  }
  const absl::StatusOr<Response> response = client_.Run(request);
  ASSERT_OK(response);
  EXPECT_TRUE(IsShifted(response->outputs.back().back(), request.inputs.back(), 12));
}

}  // namespace
}  // namespace opwell
