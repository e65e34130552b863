#include "scheduler/scheduler.h"

#include <array>
#include <deque>
#include <future>
#include <random>

#include "scheduler/planner.h"
#include "tests/scheduler/fake_device.h"
#include "tests/scheduler/picky_op.h"
#include "tests/support/probe_op.h"
#include "tests/support/status_matchers.h"

namespace opwelld {
namespace {

using absl::StatusCode;
using std::chrono::seconds;

HostBatch BatchOf(const void* data, int64_t count, const TensorSpec& item) {
  return {item, count, BytesOf(item), static_cast<const std::byte*>(data)};
}

// A request for rows of `width` pixels, each to move one pixel right.
class Call {
 public:
  Call(int items, int width, int first_value)
      : width_(width), in_(size_t{1} * items * width), out_(in_.size(), 0xAA) {
    for (size_t i = 0; i < in_.size(); ++i) in_[i] = (first_value + i) % 251;
    request_.inputs = {BatchOf(in_.data(), items, Row())};
    AddStep("translate", {{BatchOf(kOneRight.data(), 1, MakeSpec(DType::kFloat32, {2}))}});
  }

  // A step that changes nothing, by way of a host stage, a shared data argument and scratch.
  void AddProbe() {
    zeros_.resize(width_);
    AddStep("probe", {{}, {BatchOf(zeros_.data(), 1, Row())}});
  }

  Call& StartWithPickyStep() {
    static const OpDef op = PickyOp();
    request_.steps.insert(request_.steps.begin(), {&op, *Attrs::Check({}, {})});
    return *this;
  }

  absl::Status Submit(Scheduler& scheduler,
                      decltype(&Scheduler::Submit) submit = &Scheduler::Submit) {
    OPWELL_RETURN_IF_ERROR(PlanJob(request_, scheduler.plan_limits(), job));
    OPWELL_RETURN_IF_ERROR(scheduler.Admit(job, std::ssize(out_)));
    for (int item = 0; item < job.item_count; ++item) {
      auto* host = reinterpret_cast<std::byte*>(&out_[size_t{1} * item * width_]);
      BindOutput(job, item, job.steps.back().first_output, host, nullptr);
    }
    // A second call of this would throw.
    (scheduler.*submit)(job, [done = done_] { done->set_value(); });
    return absl::OkStatus();
  }

  // Waits for the job, and if that succeeded checks its result.
  absl::Status Finish() {
    done_->get_future().wait();
    OPWELL_RETURN_IF_ERROR(job.progress.status);
    for (const absl::Status& status : job.item_statuses) OPWELL_RETURN_IF_ERROR(status);
    for (size_t i = 0; i < out_.size(); ++i) {
      if (out_[i] != (i % width_ == 0 ? 0 : in_[i - 1]))
        return absl::DataLossError(Text("byte ", i));
    }
    return absl::OkStatus();
  }

  Job job;

 private:
  static constexpr std::array<float, 2> kOneRight = {1, 0};

  TensorSpec Row() const { return MakeSpec(DType::kUint8, {1, width_, 1}); }

  void AddStep(const char* name, std::vector<HostTensors> args) {
    static const OpList ops = OpsWithProbe();
    const OpDef* op = *FindOp(ops, name);
    request_.steps.push_back({op, *Attrs::Check(op->schema.attrs, {}), std::move(args)});
  }

  int width_;
  std::vector<uint8_t> in_, out_, zeros_;
  JobRequest request_;
  std::shared_ptr<std::promise<void>> done_ = std::make_shared<std::promise<void>>();
};

class SchedulerTest : public testing::Test {
 protected:
  void Start(int devices, int lanes) {
    for (int i = 0; i < devices; ++i)
      devices_.push_back(std::make_unique<FakeDevice>(Text("fake:", i), lanes));
    scheduler_ = *Scheduler::Create(
        devices_, options_, [this] { return now_.load(); },
        [this](const absl::Status&) { ++losses_; });
  }

  FakeDevice& device(int index = 0) { return static_cast<FakeDevice&>(*devices_[index]); }
  Call& Prepare(int items, int width) {
    return calls_.emplace_back(items, width, static_cast<int>(calls_.size()));
  }
  Call& Submit(Call& call) {
    EXPECT_OK(call.Submit(*scheduler_));
    return call;
  }
  Call& Submit(int items, int width) { return Submit(Prepare(items, width)); }

  // Starts one lane, and returns the call that keeps it busy until the device is released.
  Call& StartBusy() {
    Start(1, 1);
    device().Hold();
    Call& first = Submit(1, 10);
    device().AwaitHeldStreams(1);
    return first;
  }

  int64_t QueueBytes() const {
    opwell::DaemonInfo info;
    scheduler_->Describe(info);
    return info.queue_bytes;
  }

  SchedulerOptions options_{.device_bytes = kMiB, .batch_bytes = 8000, .host_threads = 2};
  std::atomic<Time> now_{Time()};
  std::atomic<int> losses_ = 0;
  std::deque<Call> calls_;
  Devices devices_;
  std::unique_ptr<Scheduler> scheduler_;
};

TEST_F(SchedulerTest, CallersOfDifferentSizesShareOneLaunch) {
  StartBusy();
  for (int caller = 1; caller <= 5; ++caller) {
    Call& call = Prepare(2, 11 * caller);
    call.job.client = Text(caller);
    Submit(call);
  }
  now_ = Time() + seconds(3);
  device().Release();
  for (Call& call : calls_) EXPECT_OK(call.Finish());
  EXPECT_EQ(device().launches, 2);
  const Job::Progress& last = calls_.back().job.progress;
  EXPECT_EQ(last.batch_size, 10);
  EXPECT_EQ(last.started - last.submitted, seconds(3));
  EXPECT_EQ(QueueBytes(), 0);
}

TEST_F(SchedulerTest, JobsThatWaitForTheirOwnDeviceHoldUpNoOthers) {
  Start(2, 1);
  const auto submit_to = [&](int index) -> Call& {
    Call& call = Prepare(1, 10);
    call.job.device = index;
    return Submit(call);
  };
  device(1).Hold();
  Call& running = submit_to(1);
  device(1).AwaitHeldStreams(1);
  Call& waiting = submit_to(1);
  EXPECT_OK(submit_to(0).Finish());
  EXPECT_OK(submit_to(kAnyDevice).Finish());
  EXPECT_EQ(device(1).launches, 1);
  device(1).Release();
  EXPECT_OK(running.Finish());
  EXPECT_OK(waiting.Finish());
  EXPECT_EQ(device(0).launches, 2);
  EXPECT_EQ(device(1).launches, 2);
}

TEST_F(SchedulerTest, IdleTimeIsTheTimeWithoutAnyJob) {
  Call& call = StartBusy();
  now_ = Time() + seconds(3);
  device().Release();
  EXPECT_OK(call.Finish());
  now_ = Time() + seconds(5);
  EXPECT_OK(Submit(1, 10).Finish());
  now_ = Time() + seconds(9);
  opwell::DaemonInfo info;
  scheduler_->Describe(info);
  EXPECT_EQ(std::chrono::nanoseconds(info.idle_nanoseconds), seconds(6));
}

TEST_F(SchedulerTest, ASmallJobRunsOnItsCallersThreadOnlyIfNothingElseRuns) {
  Start(1, 1);
  EXPECT_OK(Prepare(1, 10).Submit(*scheduler_, &Scheduler::SubmitOrRun));
  EXPECT_EQ(device().launches, 1);
  device().Hold();
  Call& first = Prepare(1, 10);
  const std::jthread caller([&] { EXPECT_OK(first.Submit(*scheduler_, &Scheduler::SubmitOrRun)); });
  device().AwaitHeldStreams(1);
  EXPECT_OK(Prepare(1, 10).Submit(*scheduler_, &Scheduler::SubmitOrRun));
  EXPECT_EQ(device().launches, 2);
  device().Release();
  for (Call& call : calls_) EXPECT_OK(call.Finish());
}

TEST_F(SchedulerTest, OneLargeJobFillsEveryLaneOfEveryDevice) {
  Start(3, 2);
  for (int i = 0; i < 3; ++i) device(i).Hold();
  Call& call = Submit(24, 1000);
  for (int i = 0; i < 3; ++i) device(i).AwaitHeldStreams(2);
  for (int i = 0; i < 3; ++i) device(i).Release();
  EXPECT_OK(call.Finish());
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(device(i).launched_items, 8);
    // A piece's four items move as one.
    EXPECT_EQ(device(i).uploads, 2);
    EXPECT_EQ(device(i).downloads, 2);
  }
}

TEST_F(SchedulerTest, AStalledDeviceDoesNotHoldUpTheOther) {
  Start(2, 1);
  device(0).Hold();
  device(1).Hold();
  Call& spans_both = Submit(8, 1000);
  device(0).AwaitHeldStreams(1);
  device(1).AwaitHeldStreams(1);
  device(1).Release();
  EXPECT_OK(Submit(40, 1000).Finish());
  EXPECT_EQ(device(1).launched_items, 44);
  device(0).Release();
  EXPECT_OK(spans_both.Finish());
}

TEST_F(SchedulerTest, IntermediatesStayOnTheDeviceAndASharedArgumentGoesUpOnce) {
  Start(1, 1);
  Call& call = Prepare(3, 100);
  call.AddProbe();
  EXPECT_OK(Submit(call).Finish());
  // Bytes and not copies, since those that happen to be neighbours are joined.
  constexpr int kImages = 3 * 100, kAddend = 100, kTables = 3 * 256, kFlags = 3 * sizeof(int32_t);
  EXPECT_EQ(device().uploaded_bytes, kImages + kAddend + kTables + kFlags);
  EXPECT_EQ(device().downloaded_bytes, kImages + kFlags);
}

TEST_F(SchedulerTest, OnlyDeclinedItemsRunAgain) {
  Start(1, 1);
  // The items start with 0, 10, 20 and so on, so three of the seven are declined.
  EXPECT_OK(Submit(Prepare(7, 10).StartWithPickyStep()).Finish());
  EXPECT_EQ(device().launched_items, 2 * (7 + 3));
  EXPECT_EQ(QueueBytes(), 0);
}

TEST_F(SchedulerTest, LargeBatchesLeaveALaneToSmallJobs) {
  Start(1, 3);
  device().Hold();
  for (int i = 0; i < 4; ++i) Submit(Prepare(50, 1000).StartWithPickyStep());
  // A batch is held only after both its launches, so it was enqueued without a wait.
  device().AwaitHeldStreams(2);
  Submit(1, 10);
  device().AwaitHeldStreams(3);
  EXPECT_EQ(device().launched_items, 2 * 2 * 50 + 1);
  device().Release();
  for (Call& call : calls_) EXPECT_OK(call.Finish());
}

TEST_F(SchedulerTest, StoppingFailsAnItemThatIsDeclinedMeanwhile) {
  Start(1, 1);
  device().Hold();
  Call& running = Submit(Prepare(2, 10).StartWithPickyStep());
  device().AwaitHeldStreams(1);
  Call& waiting = Submit(1, 10);
  const std::jthread stopper([this] { scheduler_ = nullptr; });
  EXPECT_TRUE(Fails(waiting.Finish(), StatusCode::kUnavailable, "shutting down"));
  device().Release();
  EXPECT_TRUE(Fails(running.Finish(), StatusCode::kUnavailable, "shutting down"));
}

TEST_F(SchedulerTest, ExpiredAndCancelledJobsNeverLaunch) {
  Call& running = StartBusy();
  Call& expired = Prepare(1, 10);
  expired.job.deadline = Time() + seconds(1);
  Submit(expired);
  Call& in_time = Prepare(1, 10);
  in_time.job.deadline = Time() + seconds(3);
  Submit(in_time);
  Call& cancelled = Submit(1, 10);
  cancelled.job.cancelled = true;
  now_ = Time() + seconds(2);
  device().Release();
  EXPECT_OK(running.Finish());
  EXPECT_TRUE(Fails(expired.Finish(), StatusCode::kDeadlineExceeded));
  EXPECT_OK(in_time.Finish());
  EXPECT_TRUE(Fails(cancelled.Finish(), StatusCode::kCancelled));
  EXPECT_EQ(device().launched_items, 2);
  EXPECT_EQ(QueueBytes(), 0);
}

TEST_F(SchedulerTest, ACancelledChainTakesNoFurtherStep) {
  Start(1, 1);
  device().Hold();
  Call& call = Prepare(1, 10);
  call.AddProbe();
  call.AddProbe();
  Submit(call);
  // The first probe's failure flags are being read.
  device().AwaitHeldStreams(1);
  call.job.cancelled = true;
  device().Release();
  EXPECT_TRUE(Fails(call.Finish(), StatusCode::kCancelled));
  EXPECT_EQ(device().launches, 2);
}

TEST_F(SchedulerTest, AFullQueueRefusesOnlyTheClientThatFilledIt) {
  options_.queue_bytes = 100 * kKiB;
  StartBusy();
  Submit(1, 20000);
  EXPECT_TRUE(Fails(Prepare(1, 20000).Submit(*scheduler_), StatusCode::kResourceExhausted));
  Call& other = Prepare(1, 10000);
  other.job.client = "other";
  Submit(other);
  device().Release();
  EXPECT_OK(other.Finish());
}

TEST_F(SchedulerTest, ItemsThatEachNeedMostOfTheDeviceTakeTurns) {
  Start(1, 4);
  EXPECT_OK(Submit(9, 500'000).Finish());
  EXPECT_TRUE(Fails(Prepare(1, 530'000).Submit(*scheduler_), StatusCode::kInvalidArgument,
                    "the limit is 1 MiB"));
}

TEST_F(SchedulerTest, APassingFaultFailsOneJobAndDropsTheRestOfIt) {
  Start(1, 1);
  device().FailNextWait(absl::InternalError("hiccup"));
  EXPECT_TRUE(Fails(Submit(40, 1000).Finish(), StatusCode::kInternal, "hiccup"));
  EXPECT_EQ(device().launches, 1);
  EXPECT_OK(Submit(1, 10).Finish());
  EXPECT_EQ(losses_, 0);
}

TEST_F(SchedulerTest, ALibraryFailureForOneJobOfABatchFailsOnlyThatJob) {
  StartBusy();
  device().failing_input_bytes = 19;
  Call &before = Submit(2, 18), &failing = Submit(2, 19), &after = Submit(2, 20);
  device().Release();
  EXPECT_OK(before.Finish());
  EXPECT_TRUE(Fails(failing.Finish(), StatusCode::kInternal, "the library failed"));
  EXPECT_OK(after.Finish());
  EXPECT_EQ(after.job.progress.batch_size, 6);
  EXPECT_EQ(QueueBytes(), 0);
}

TEST_F(SchedulerTest, ALostDeviceFailsEverythingFromThenOn) {
  StartBusy();
  Submit(1, 10);
  device().FailNextWait(absl::UnavailableError("gone"));
  device().Release();
  for (Call& call : calls_) EXPECT_TRUE(Fails(call.Finish(), StatusCode::kUnavailable, "gone"));
  EXPECT_TRUE(Fails(Prepare(1, 10).Submit(*scheduler_), StatusCode::kUnavailable, "gone"));
  EXPECT_EQ(losses_, 1);
}

TEST_F(SchedulerTest, StoppingFinishesWhatRunsAndFailsWhatWaits) {
  Call& running = StartBusy();
  Call& waiting = Submit(1, 10);
  const std::jthread stopper([this] { scheduler_ = nullptr; });
  EXPECT_TRUE(Fails(waiting.Finish(), StatusCode::kUnavailable, "shutting down"));
  device().Release();
  EXPECT_OK(running.Finish());
}

TEST_F(SchedulerTest, UnderRandomLoadEveryJobEndsOnceAndRightly) {
  Start(2, 3);
  const auto call_at_random = [this](int seed) {
    std::mt19937 random(seed);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    std::deque<Call> calls;
    for (int i = 0; i < 300; ++i) {
      Call& call = calls.emplace_back(below(12), 1 + below(1500), i);
      call.job.client = Text(below(3));
      if (below(3) == 0) call.AddProbe();
      if (below(3) == 0) call.StartWithPickyStep();
      EXPECT_OK(
          call.Submit(*scheduler_, below(2) == 0 ? &Scheduler::Submit : &Scheduler::SubmitOrRun));
      if (below(5) == 0) call.job.cancelled = true;
    }
    for (Call& call : calls) {
      const absl::Status status = call.Finish();
      EXPECT_TRUE(status.ok() || (call.job.cancelled && absl::IsCancelled(status))) << status;
    }
  };
  {
    const std::jthread first(call_at_random, 1), second(call_at_random, 2),
        third(call_at_random, 3);
  }
  EXPECT_EQ(QueueBytes(), 0);
}

TEST_F(SchedulerTest, ABatchThatStallsLosesTheDeviceButKeepsItsMemory) {
  Call& stuck = StartBusy();
  Call& queued = Submit(1, 10);
  now_ = Time() + seconds(10);
  scheduler_->CheckForStall(seconds(10));
  EXPECT_EQ(losses_, 0);
  now_ = Time() + seconds(11);
  scheduler_->CheckForStall(seconds(10));
  scheduler_->CheckForStall(seconds(10));
  EXPECT_EQ(losses_, 1);
  EXPECT_TRUE(Fails(queued.Finish(), StatusCode::kUnavailable, "fake:0 is taken for lost"));
  EXPECT_GT(QueueBytes(), 0);
  device().Release();
  EXPECT_OK(stuck.Finish());
}

}  // namespace
}  // namespace opwelld
