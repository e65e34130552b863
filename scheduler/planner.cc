#include "scheduler/planner.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/core/element.h"
#include "scheduler/admission.h"
#include "scheduler/host_memory.h"
#include "scheduler/request_checks.h"

namespace opwelld {
namespace {

// A client can queue several pieces, so one's host stages overlap with the previous one's kernels.
constexpr int64_t kPiecesInTheQueue = 16;
constexpr TensorSpec kNoTensor;
const Plan kCoveredByEarlierStep;

// Iterates over the items in a list of batches. If the list has one item, the cursor stays on it.
// If the list has none, the cursor gives the first batch's shape without data.
class ItemCursor {
 public:
  explicit ItemCursor(const HostTensors& batches)
      : batch_(batches.data()), count_(CountItems(batches)) {
    if (count_ > 0) SkipSpentBatches();
  }

  bool moves() const { return count_ > 1; }

  Operand Get() const {
    Operand operand{&batch_->item, batch_->item_bytes, nullptr, batch_->pinned_range};
    if (count_ > 0) {
      (batch_->is_resident ? operand.resident : operand.host) =
          const_cast<std::byte*>(batch_->data) + index_ * batch_->item_bytes;
    }
    return operand;
  }

  // There must be a next item, unless the cursor does not move.
  void Advance() {
    if (!moves()) return;
    ++index_;
    SkipSpentBatches();
  }

 private:
  void SkipSpentBatches() {
    for (; index_ == batch_->count; ++batch_) index_ = 0;
  }

  const HostBatch* batch_;
  int64_t count_;
  int64_t index_ = 0;
};

template <class T>
void ReadAs(const std::byte* data, std::vector<double>& numbers) {
  for (double& number : numbers) {
    T value;
    std::memcpy(&value, data, sizeof(T));
    data += sizeof(T);
    if constexpr (std::is_arithmetic_v<T>) {
      number = static_cast<double>(value);
    } else {
      number = ToFloat(value);
    }
  }
}

void ReadNumbers(const Operand& parameter, std::vector<double>& numbers) {
  numbers.assign(parameter.bytes / SizeOf(parameter.spec->dtype), 0);
  if (parameter.host == nullptr) return;
  // A caller's bool can be any byte.
  if (parameter.spec->dtype == DType::kBool) return ReadAs<uint8_t>(parameter.host, numbers);
  RealTypes::Visit(parameter.spec->dtype, [&]<class T>(T) { ReadAs<T>(parameter.host, numbers); });
}

Operand StagedOperand(const Plan& plan) {
  return plan.host_stage ? Operand{&plan.staged, BytesOf(plan.staged)} : Operand{&kNoTensor};
}

// Plans one step for each item in turn.
class StepPlanner {
 public:
  StepPlanner(const StepRequest& request, const JobRequest& whole, Job& job)
      : request_(request),
        schema_(request.op->schema),
        whole_(whole),
        job_(job),
        when_(request.when) {
    args_.reserve(schema_.args.size());
    for (size_t i = 0; i < schema_.args.size(); ++i) {
      Arg& arg = args_.emplace_back(Arg{ItemCursor(request.args[i])});
      const ArgSchema& schema = schema_.args[i];
      arg.given = !request.args[i].empty();
      if (!arg.given) {
        arg.numbers = schema.default_value;
        arg.default_spec = schema.shape.empty()
                               ? MakeSpec(DType::kFloat64, {})
                               : MakeSpec(DType::kFloat64, {std::ssize(arg.numbers)});
      }
      args_differ_ = args_differ_ || arg.cursor.moves();
    }
  }

  void Advance() {
    for (Arg& arg : args_) arg.cursor.Advance();
    when_.Advance();
  }

  bool IsSkipped() {
    if (request_.when.empty() || job_.item_count == 0) return false;
    ReadNumbers(when_.Get(), condition_);
    return condition_[0] == 0;
  }

  // Appends the step's operands for the current item to the job, and returns its plan.
  absl::StatusOr<const Plan*> Append(const Operand& input) {
    if (last_plan_ == nullptr || args_differ_ || request_.op->reads_input_on_host ||
        !(*input.spec == last_input_)) {
      last_plan_ = nullptr;
      OPWELL_RETURN_IF_ERROR(Replan(input));
    }
    job_.operands.insert(job_.operands.end(), operands_.begin(), operands_.end());
    return last_plan_;
  }

  // The same for an item that skips the step, whose output is then like its input.
  void AppendSkipped(const Operand& input, const JobStep& slots) {
    job_.operands.insert(job_.operands.end(), slots.first_output - slots.first_arg,
                         Operand{&kNoTensor});
    job_.operands.push_back({input.spec, BytesOf(*input.spec)});
  }

  // Returns a plan that copies a skipped step's input to its output.
  absl::StatusOr<const Plan*> PlanCopy(const TensorSpec& input) {
    if (copy_ == nullptr || !(copy_->outputs[0] == input)) {
      OPWELL_RETURN_IF_ERROR(BytesOfItemTensor(input, "the input").status());
      OPWELL_ASSIGN_OR_RETURN(Plan plan, whole_.identity->plan({input, Attrs(), {}}));
      copy_ = &Keep(std::move(plan));
    }
    return copy_;
  }

  // Returns a plan that fuses `first`, which ends just before this step, with this step. Returns
  // null if they cannot be fused.
  const Plan* Fuse(const Plan& first) {
    if (request_.op->fuse == nullptr) return nullptr;
    if (fusing_ != std::pair(&first, last_plan_)) {
      fusing_ = {&first, last_plan_};
      std::optional<Plan> both = request_.op->fuse(first, *last_plan_);
      if (both && !both->host_stage && first.host_stage) {
        both->host_stage = first.host_stage;
        both->staged = first.staged;
        both->host_scratch_bytes = first.host_scratch_bytes;
      }
      fused_ = both ? &Keep(*std::move(both)) : nullptr;
    }
    return fused_;
  }

  // The memory of the plans that were made since the last call.
  int64_t TakePlanBytes() { return std::exchange(plan_bytes_, 0); }

 private:
  struct Arg {
    ItemCursor cursor;
    bool given = false;
    TensorSpec default_spec;
    std::vector<double> numbers;
  };

  const Plan& Keep(Plan plan) {
    int64_t parameter_values = 0;
    for (const Arg& arg : args_) parameter_values += std::ssize(arg.numbers);
    plan_bytes_ += HostMemory::BytesOfPlan(plan, parameter_values);
    return job_.plan_storage.emplace_back(std::move(plan));
  }

  absl::Status Replan(const Operand& operand) {
    const TensorSpec& input = *operand.spec;
    static const std::string kInput = "the input", kOutput = "the output",
                             kStaged = "the host stage's result";
    OPWELL_RETURN_IF_ERROR(CheckInput(schema_, input));
    OPWELL_RETURN_IF_ERROR(BytesOfItemTensor(input, kInput).status());
    OPWELL_RETURN_IF_ERROR(GatherArgs());
    PlanRequest asked{input, request_.attrs, values_, std::nullopt, whole_.device};
    if (request_.op->reads_input_on_host && job_.item_count > 0) {
      asked.input_data.emplace(reinterpret_cast<const char*>(operand.host), operand.bytes);
    }
    OPWELL_ASSIGN_OR_RETURN(Plan planned, request_.op->plan(asked));

    const Plan& plan = Keep(std::move(planned));
    if (request_.op->has_host_stage) {
      OPWELL_RETURN_IF_ERROR(BytesOfItemTensor(plan.staged, kStaged).status());
      operands_.push_back(StagedOperand(plan));
    }
    for (const TensorSpec& output : plan.outputs) {
      OPWELL_ASSIGN_OR_RETURN(const int64_t bytes, BytesOfItemTensor(output, kOutput));
      operands_.push_back({&output, bytes});
    }
    last_plan_ = &plan;
    last_input_ = input;
    return absl::OkStatus();
  }

  absl::Status GatherArgs() {
    values_.clear();
    operands_.clear();
    for (size_t i = 0; i < args_.size(); ++i) {
      Arg& arg = args_[i];
      const Operand value = arg.given ? arg.cursor.Get() : Operand{&arg.default_spec};
      if (schema_.args[i].kind == ArgKind::kData) {
        OPWELL_RETURN_IF_ERROR(BytesOfItemTensor(*value.spec, schema_.args[i].name).status());
        operands_.push_back(value);
      } else if (arg.given) {
        ReadNumbers(value, arg.numbers);
        OPWELL_RETURN_IF_ERROR(CheckIntegers(schema_.args[i], arg.numbers));
      }
      values_.push_back({value.spec, arg.numbers});
    }
    return absl::OkStatus();
  }

  const StepRequest& request_;
  const OpSchema& schema_;
  const JobRequest& whole_;
  Job& job_;
  ItemCursor when_;
  std::vector<double> condition_;
  const Plan* copy_ = nullptr;
  std::vector<Arg> args_;
  std::vector<ArgValue> values_;
  bool args_differ_ = false;
  // Consecutive items with the same input spec and arguments share these.
  const Plan* last_plan_ = nullptr;
  TensorSpec last_input_;
  std::vector<Operand> operands_;
  std::pair<const Plan*, const Plan*> fusing_;
  const Plan* fused_ = nullptr;
  int64_t plan_bytes_ = 0;
};

std::vector<JobStep> LayOutSteps(const JobRequest& request) {
  std::vector<JobStep> steps;
  for (const StepRequest& step : request.steps) {
    const OpSchema& schema = step.op->schema;
    const auto data_args = std::ranges::count(schema.args, ArgKind::kData, &ArgSchema::kind);
    const int first_arg = steps.empty() ? 1 : steps.back().end;
    const int first_output =
        first_arg + static_cast<int>(data_args) + (step.op->has_host_stage ? 1 : 0);
    const int64_t previous = std::ssize(steps) - 1, source = step.from_step.value_or(previous);
    if (source != previous && source >= 0) steps[source].is_kept = true;
    steps.push_back({step.op, source < 0 ? 0 : steps[source].first_output, first_arg, first_output,
                     first_output + static_cast<int>(schema.outputs.size()), step.is_wanted});
  }
  return steps;
}

// Whether the launch that ends with the previous step may cover this step too.
bool MayCover(std::span<const JobStep> steps, size_t step) {
  if (step == 0) return false;
  const JobStep& previous = steps[step - 1];
  return !previous.is_kept && steps[step].input == previous.first_output &&
         previous.end == previous.first_output + 1;
}

// Appends a row of steps and operands to the job, or part of one if it fails.
absl::Status PlanItem(const Operand& input, std::span<StepPlanner> planners, Job& job) {
  const size_t row = job.operands.size(), first_step = job.item_steps.size();
  job.operands.push_back(input);
  job.item_steps.resize(first_step + planners.size());
  const std::span steps = std::span(job.item_steps).subspan(first_step);
  size_t launched = 0;
  for (size_t step = 0; step < planners.size(); ++step) {
    StepPlanner& planner = planners[step];
    const size_t source = row + job.steps[step].input;
    const Operand operand = job.operands[source];
    const bool may_cover = MayCover(job.steps, step);
    absl::StatusOr<const Plan*> own = nullptr;
    // What the previous launch becomes if it covers this step.
    const Plan* covering = nullptr;
    if (planner.IsSkipped()) {
      planner.AppendSkipped(operand, job.steps[step]);
      if (may_cover) {
        covering = steps[launched].plan;
      } else {
        own = planner.PlanCopy(*operand.spec);
      }
    } else if (own = planner.Append(operand); own.ok()) {
      steps[step].unfused = *own;
      if (may_cover) covering = planner.Fuse(*steps[launched].plan);
    }
    if (!own.ok()) return Within(own.status(), job.steps[step].op->schema.name);
    if (covering == nullptr) {
      steps[launched = step].plan = *own;
      continue;
    }
    steps[step].plan = &kCoveredByEarlierStep;
    steps[launched].plan = covering;
    ++steps[launched].later_steps;
    job.operands[source].bytes = 0;
    if (covering->host_stage) {
      job.operands[row + job.steps[launched].first_output - 1] = StagedOperand(*covering);
    }
  }
  job.operands[row].stays_on_host =
      job.steps[0].op->reads_input_on_host && steps[0].plan->host_stage;
  return absl::OkStatus();
}

ItemCost CostOf(Job& job, int item) {
  ItemCost cost;
  for (int slot = 0; slot < job.steps.back().end; ++slot) {
    const Operand& operand = job.operand(item, slot);
    cost.device_bytes += operand.bytes + kOperandPadding;
    if (operand.host != nullptr) cost.moved_bytes += operand.bytes;
    if (operand.resident != nullptr) cost.resident_bytes += operand.bytes;
  }
  for (int step = 0; step < std::ssize(job.steps); ++step) {
    const Plan& plan = job.plan(item, step);
    cost.scratch_bytes = std::max(cost.scratch_bytes, plan.scratch_bytes);
    cost.device_bytes += kTableBytesPerItem + RoundUp(plan.params.bytes(), 16);
    cost.work += plan.work;
    if (!job.steps[step].op->has_host_stage) continue;
    cost.moved_bytes += job.operand(item, job.steps[step].first_output - 1).bytes;
    cost.staged_bytes += BytesOf(plan.staged);
    cost.host_scratch_bytes = std::max(cost.host_scratch_bytes, plan.host_scratch_bytes);
  }
  // A fallback's host memory grows with the work, as the scratch does, and is already counted.
  const bool has_fallback = job.plan(item, 0).kernel->fallback != nullptr;
  cost.queued_bytes =
      cost.moved_bytes + cost.resident_bytes + (has_fallback ? 0 : cost.scratch_bytes);
  // One padding aligns the scratch; the other covers the failure flag and aligns the table.
  cost.device_bytes += cost.scratch_bytes + 2 * kOperandPadding;
  return cost;
}

size_t BatchKeyOf(const Job& job, int item) {
  size_t key = 0;
  for (int step = 0; step < std::ssize(job.steps); ++step) {
    const Plan& plan = job.plan(item, step);
    constexpr size_t kOddMultiplier = 0x9E3779B97F4A7C15;
    key = ((key + reinterpret_cast<size_t>(plan.kernel)) * kOddMultiplier) ^ plan.variant;
  }
  return key;
}

absl::Status OverHostLimit(std::string_view subject, int64_t bytes, int64_t limit,
                           std::string_view remedy) {
  return Invalid(subject, ' ', BytesText(bytes), " of host memory; the limit is ", BytesText(limit),
                 " (half of --queue-memory)", remedy);
}

// Returns an error for an item that could never run, even in a request of its own.
absl::Status CheckItemFits(Job& job, int item, const ItemCost& cost, int64_t plan_bytes,
                           const PlanLimits& limits) {
  const auto subject = [&] {
    return Text("an input of ", *job.operand(item, 0).spec, " and an output of ",
                *job.operand(item, job.steps.back().first_output).spec, " need");
  };
  if (cost.device_bytes > limits.device_bytes) {
    return Invalid(subject(), ' ', BytesText(cost.device_bytes), " of device memory; the limit is ",
                   BytesText(limits.device_bytes), " (--device-memory)");
  }
  HostMemory alone(limits.cpu_threads);
  alone.AddRecords(job, plan_bytes);
  alone.AddRun(job, item, cost);
  const int64_t limit = Admission::LargestCharge(limits.queue_bytes);
  return alone.peak_bytes() > limit ? OverHostLimit(subject(), alone.peak_bytes(), limit, "")
                                    : absl::OkStatus();
}

}  // namespace

absl::Status PlanJob(const JobRequest& request, const PlanLimits& limits, Job& job) {
  OPWELL_RETURN_IF_ERROR(CheckRequest(request));
  job.item_count = static_cast<int>(CountItems(request.inputs));
  job.steps = LayOutSteps(request);
  const size_t rows = std::max(job.item_count, 1);
  const size_t slots = job.steps.back().end;
  job.operands.reserve(rows * slots);
  job.item_steps.reserve(rows * job.steps.size());
  job.costs.reserve(rows);
  job.item_statuses.reserve(rows);
  job.item_warnings.reserve(rows);

  ItemCursor inputs(request.inputs);
  std::vector<StepPlanner> planners;
  planners.reserve(request.steps.size());
  for (const StepRequest& step : request.steps) planners.emplace_back(step, request, job);

  const int64_t host_limit = Admission::LargestCharge(limits.queue_bytes);
  HostMemory memory(limits.cpu_threads);
  for (int item = 0; std::cmp_less(item, rows); ++item) {
    if (item > 0) {
      inputs.Advance();
      for (StepPlanner& planner : planners) planner.Advance();
    }
    job.costs.emplace_back();
    job.item_statuses.emplace_back();
    job.item_warnings.emplace_back();
    absl::Status status = PlanItem(inputs.Get(), planners, job);
    ItemCost cost = status.ok() ? CostOf(job, item) : ItemCost();
    int64_t plan_bytes = 0;
    for (StepPlanner& planner : planners) plan_bytes += planner.TakePlanBytes();
    if (status.ok() && job.plan(item, 0).kernel->fallback != nullptr) {
      // The fallback's plan may be made at any time.
      plan_bytes += HostMemory::BytesOfPlan(job.plan(item, 0), 0);
      if (cost.device_bytes > limits.device_bytes) {
        UseFallback(job, item);
        cost = job.costs[item];
      }
    }
    if (status.ok()) status = CheckItemFits(job, item, cost, plan_bytes, limits);
    memory.AddRecords(job, plan_bytes);
    if (status.ok()) {
      memory.AddRun(job, item, cost);
      job.costs[item] = cost;
      if (job.batch_key == 0) job.batch_key = BatchKeyOf(job, item);
      if (job.plan(item, 0).kernel->wants_large_batches) job.wants_large_batches = true;
    } else if (job.item_count == 0) {
      return status;
    } else if (!request.partial_results) {
      return Within(status, "item ", request.first_item + item);
    } else {
      job.item_statuses[item] = status;
      job.costs[item] = {};
      job.operands.resize(item * slots);
      job.operands.resize((item + 1) * slots, Operand{&kNoTensor});
      job.item_steps.resize((item + 1) * job.steps.size());
    }
    job.held_bytes = memory.peak_bytes();
    const bool fills_a_piece = memory.kept_bytes() > limits.queue_bytes / kPiecesInTheQueue;
    if (request.may_be_cut && item > 0 && (fills_a_piece || job.held_bytes > host_limit)) {
      job.fitting_items = item;
      break;
    }
    if (job.held_bytes > host_limit) {
      return OverHostLimit(Text("the request's first ", item + 1, " items need"), job.held_bytes,
                           host_limit, "; send fewer items at a time");
    }
  }
  return absl::OkStatus();
}

void UseFallback(Job& job, int item) {
  const Plan*& plan = job.item_steps[item * job.steps.size()].plan;
  const Plan& fallback = job.plan_storage.emplace_back(plan->kernel->fallback(*plan));
  plan = &fallback;
  if (fallback.host_stage) {
    job.operand(item, 0).stays_on_host = job.steps[0].op->reads_input_on_host;
    job.operand(item, job.steps[0].first_output - 1) = StagedOperand(fallback);
  }
  job.costs[item] = CostOf(job, item);
}

void BindOutput(Job& job, int item, int slot, std::byte* host, const void* pinned_range) {
  Operand& output = job.operand(item, slot);
  output.host = host;
  output.pinned_range = pinned_range;
  job.costs[item].moved_bytes += output.bytes;
}

void BindResidentOutput(Job& job, int item, int slot, std::byte* resident) {
  Operand& output = job.operand(item, slot);
  output.resident = resident;
  job.costs[item].resident_bytes += output.bytes;
}

}  // namespace opwelld
