#include "runtime/engine.h"

#include "base/fail.h"
#include "base/flush_denormals.h"
#include "base/memory.h"
#include "model/placement.h"
#include "passes/passes.h"
#include "runtime/accelerator.h"
#include "runtime/loop_runner.h"
#include "sched/cpu_count.h"
#include "sched/pool.h"

namespace rondel::runtime {
namespace {

// Each probe starts again from the inputs, so their number is bounded.
constexpr std::size_t kMostProbes = 64;

kernels::Precision precision_from_name(std::string_view name) {
  constexpr std::array<std::string_view, 4> kNames{"fp32", "f16", "bf16", "int8"};
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) {
    fail(ErrorCode::kUnsupported, "expected a precision of {}, got {}", quote_all(kNames),
         quote(name));
  }
  return static_cast<kernels::Precision>(found - kNames.begin());
}

int checked_threads(const SessionOptions& options) {
  if (options.threads < 0 || options.threads > sched::kMaxThreads) {
    fail(ErrorCode::kInvalidArgument, "expected 1 to {} threads, or 0 for all, got {}",
         sched::kMaxThreads, options.threads);
  }
  if (options.strategy == Strategy::kSerial) return 1;
  if (options.threads > 0 && options.strategy != Strategy::kAuto) return options.threads;
  return std::min(sched::available_cpus(),
                  options.threads > 0 ? options.threads : sched::kMaxThreads);
}

}  // namespace

struct Engine::Workspace {
  Arena arena;

  std::vector<ops::Operand> operands;
};

Engine::Engine(graph::Model model, const SessionOptions& options)
    : model_(std::move(model)),
      required_(model_.required_inputs()),
      preferences_{options.strategy, options.partition, open_accelerator(options)},
      target_{kernels::select_kernels(), weights_, checked_threads(options),
              precision_from_name(options.precision), checked_limits(options.limits)} {
  const FlushDenormals mode;
  model::place(model_, options, target_);
  passes::prepare(model_.graph, target_);
}

Engine::~Engine() = default;

std::shared_ptr<const Plan> Engine::resolve(PlanRequest& request, std::vector<bool>* probed) const {
  std::vector<Tensor> loop_results;
  for (;;) {
    std::shared_ptr<const Plan> plan = plans_.get(request.key(), [&] {
      const FlushDenormals mode;
      return make_plan(model_, request, target_, preferences_);
    });
    if (!loop_results.empty()) {
      auto copy = std::make_shared<Plan>(*plan);
      copy->loop_results = loop_results;
      plan = std::move(copy);
    }
    if (!plan->is_probe) return plan;
    if (request.answers.size() == kMostProbes) {
      fail(ErrorCode::kLimitExceeded,
           "more than {} shapes or branches depend on the inputs' values", kMostProbes);
    }
    for (const int input : plan->inputs) {
      if (probed != nullptr) (*probed)[input] = true;
    }
    const std::vector<Tensor> found = execute(*plan, request.inputs);
    request.answers.push_back(plan->loop ? plan->loop->run(found, loop_results, nullptr)
                                         : found[0]);
  }
}

std::vector<Tensor> Engine::execute(const Plan& plan, const Inputs& inputs,
                                    const ops::RunContext* context) const {
  std::vector<Tensor> outputs;
  outputs.reserve(plan.output_types.size());
  for (const TensorType& type : plan.output_types) outputs.emplace_back(type.dtype, type.shape);

  std::unique_ptr<Workspace> workspace;
  if (const std::lock_guard lock(spare_mutex_); !spare_.empty()) {
    workspace = std::move(spare_.back());
    spare_.pop_back();
  }
  if (!workspace) workspace = std::make_unique<Workspace>();

  std::vector<ops::Operand>& operands = workspace->operands;
  operands.clear();
  // An operand's pointer is not const, but no kernel writes to an input.
  for (const int input : plan.inputs)
    operands.push_back({const_cast<std::byte*>(inputs[input]->bytes().data())});
  for (const Tensor& result : plan.loop_results)
    operands.push_back({const_cast<std::byte*>(result.bytes().data())});
  for (const int output : plan.outputs)
    operands.push_back({outputs[output].mutable_bytes().data()});
  {
    const FlushDenormals mode;
    plan.program.run({.inputs = operands.data(),
                      .outputs = operands.data() + plan.inputs.size() + plan.loop_results.size(),
                      .scratch = workspace->arena.reserve(plan.program.arena_bytes()),
                      .threads = target_.threads,
                      .context = context});
  }
  const std::lock_guard lock(spare_mutex_);
  spare_.push_back(std::move(workspace));
  return outputs;
}

std::vector<Tensor> Engine::run(const Inputs& inputs) const {
  PlanRequest request{inputs};
  return execute(*resolve(request), inputs);
}

}  // namespace rondel::runtime
