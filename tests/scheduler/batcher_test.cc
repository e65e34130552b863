#include "scheduler/batcher.h"

#include <deque>
#include <string>

#include "scheduler/admission.h"
#include "tests/support/status_matchers.h"

namespace opwelld {
namespace {

using std::chrono::seconds;

class BatcherTest : public testing::Test {
 protected:
  Job& Add(const std::string& client, int items, size_t key = 0, int64_t item_bytes = 100,
           bool is_large = false) {
    Job& job = jobs_.emplace_back();
    job.client = client;
    job.item_count = items;
    job.batch_key = key;
    job.costs.assign(items, {.moved_bytes = item_bytes, .device_bytes = item_bytes});
    batcher_.Add({&job, 0, items}, is_large);
    return job;
  }

  // Each piece as its client and range: "a0-4 b0-1".
  std::string Next(bool allows_large = true) {
    std::string text;
    for (const Piece& piece : batcher_.Next(now_, dropped_, {.large = allows_large}).pieces) {
      text += Text(text.empty() ? "" : " ", piece.job->client, piece.begin, '-', piece.end);
    }
    return text;
  }

  Batcher batcher_{{.moved_bytes = 400, .device_bytes = 1000, .items = 6}};
  std::deque<Job> jobs_;
  std::vector<Dropped> dropped_;
  Time now_;
};

TEST_F(BatcherTest, ALargeJobIsNotCutAndTakesNoOrdinaryOneAlong) {
  Add("a", 5, 0, 100, /*is_large=*/true);
  Add("b", 1);
  EXPECT_EQ(Next(), "a0-5");
  EXPECT_EQ(Next(), "b0-1");
}

TEST_F(BatcherTest, ALargeJobIsNotCutToFillTheArenaAndRegionsDoNotCountTowardsIt) {
  for (const char* client : {"a", "b"}) {
    for (ItemCost& cost : Add(client, 3, 0, 100, /*is_large=*/true).costs) {
      cost.device_bytes = 900;
      cost.resident_bytes = 700;
    }
  }
  EXPECT_EQ(Next(), "a0-3");
  EXPECT_EQ(Next(), "b0-3");
}

TEST_F(BatcherTest, OrdinaryJobsPassALargeOneThatMustWait) {
  Add("a", 5, 0, 100, /*is_large=*/true);
  Add("a", 1);
  EXPECT_EQ(Next(/*allows_large=*/false), "a0-1");
  EXPECT_FALSE(batcher_.HasWork({.large = false}));
  EXPECT_EQ(Next(/*allows_large=*/false), "");
  EXPECT_EQ(Next(), "a0-5");
  EXPECT_TRUE(batcher_.empty());
}

TEST_F(BatcherTest, CallersShareABatchAndALargeJobIsCut) {
  Add("a", 1);
  Add("b", 2);
  Add("c", 6);
  EXPECT_EQ(Next(), "a0-1 b0-2 c0-1");
  EXPECT_EQ(Next(), "c1-5");
  EXPECT_EQ(Next(), "c5-6");
  EXPECT_TRUE(batcher_.empty());
}

TEST_F(BatcherTest, EachLimitEndsABatchButOneItemAlwaysGoes) {
  Add("a", 2, 1, 5000);
  Add("a", 7, 2, 1);
  for (ItemCost& cost : Add("a", 3, 3).costs) cost.device_bytes = 500;
  for (const char* expected : {"a0-1", "a1-2", "a0-6", "a6-7", "a0-2", "a2-3"})
    EXPECT_EQ(Next(), expected);
}

TEST_F(BatcherTest, OnlyOneKeyGoesInABatchAndTheOldestIsFirst) {
  Add("a", 1, 9);
  Add("a", 2, 5);
  Add("a", 3, 9);
  EXPECT_EQ(Next(), "a0-1 a0-3");
  EXPECT_EQ(Next(), "a0-2");
}

TEST_F(BatcherTest, ANewcomerDoesNotWaitForAnothersBacklogAndHasNoCredit) {
  for (int i = 0; i < 50; ++i) Add("a", 4);
  for (int i = 0; i < 10; ++i) Next();
  Add("b", 12);
  for (const char* expected : {"b0-4", "a0-4", "b4-8", "a0-4", "b8-12"})
    EXPECT_EQ(Next(), expected);
}

TEST_F(BatcherTest, ClientsGetEqualBytesEvenIfOneNeverQueues) {
  Add("small", 1000, 1);
  int large_turns = 0;
  Add("large", 1, 2, 4000);
  for (int turn = 0; turn < 110; ++turn) {
    if (Next() != "large0-1") continue;
    ++large_turns;
    Add("large", 1, 2, 4000);
  }
  EXPECT_EQ(large_turns, 10);
}

TEST_F(BatcherTest, ExpiredAndCancelledJobsNeverLaunch) {
  Add("a", 6).deadline = now_ + seconds(5);
  Job& cancelled = Add("b", 3);
  Add("c", 1);
  EXPECT_EQ(Next(), "a0-4");
  cancelled.cancelled = true;
  now_ += seconds(5);
  EXPECT_EQ(Next(), "c0-1");
  ASSERT_EQ(dropped_.size(), 2);
  EXPECT_TRUE(Fails(dropped_[0].why, absl::StatusCode::kCancelled));
  EXPECT_TRUE(Fails(dropped_[1].why, absl::StatusCode::kDeadlineExceeded));
  EXPECT_EQ(dropped_[1].piece.begin, 4);
  EXPECT_TRUE(batcher_.empty());
}

TEST(Admission, AGreedyClientLeavesRoomForOthers) {
  Admission admission(1000);
  int admitted = 0;
  while (admission.Admit("greedy", 100).ok()) ++admitted;
  EXPECT_EQ(admitted, 5);
  EXPECT_OK(admission.Admit("other", 100));
  admission.Release("greedy", 500);
  EXPECT_OK(admission.Admit("greedy", 100));
}

TEST(Admission, TheLargestJobDoesNotShutOthersOut) {
  Admission admission(1000);
  const int64_t largest = Admission::LargestCharge(1000);
  EXPECT_OK(admission.Admit("a", largest));
  EXPECT_TRUE(
      Fails(admission.Admit("b", largest), absl::StatusCode::kResourceExhausted, "no room"));
  EXPECT_OK(admission.Admit("c", 100));
  admission.Release("a", largest);
  EXPECT_EQ(admission.admitted_bytes(), 100);
  EXPECT_OK(admission.Admit("b", largest));
}

TEST(Admission, NoChargeIsLessThanAskedAndLoansLeaveRoomForJobs) {
  Admission admission(1000);
  EXPECT_TRUE(Fails(admission.Admit("a", 5000), absl::StatusCode::kResourceExhausted, "no room"));
  EXPECT_OK(admission.Admit("a", 200));
  int loans = 0;
  while (admission.TryBorrow(100)) ++loans;
  EXPECT_EQ(loans, 4);
  EXPECT_EQ(admission.admitted_bytes(), 600);
  EXPECT_OK(admission.Admit("b", 300));
  admission.Repay(400);
  EXPECT_EQ(admission.admitted_bytes(), 500);
}

TEST_F(BatcherTest, SlowItemsAndJobsThatRunAloneShareNoBatch) {
  for (ItemCost& cost : Add("a", 2).costs) cost.work = kBatchWork;
  EXPECT_EQ(Next(), "a0-1");
  EXPECT_EQ(Next(), "a1-2");
  Job& lone = Add("b", 1);
  EXPECT_EQ(Next(), "b0-1");
  lone.progress.runs_alone = true;
  batcher_.Add({&lone, 0, 1});
  Add("c", 1);
  EXPECT_EQ(Next(), "b0-1");
  EXPECT_EQ(Next(), "c0-1");
}

}  // namespace
}  // namespace opwelld
