#include "compile/loop_runner.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/flush_denormals.h"
#include "base/memory.h"
#include "compile/program.h"
#include "passes/passes.h"

namespace rondel::runtime {

struct LoopRunner::PassPlan {
  Program program;  // Its inputs are the arguments, then the results of any loops inside.
  std::vector<TensorType> output_types;
  std::vector<ops::Form> forms;  // Empty for a probe.
  std::shared_ptr<const LoopRunner> loop;
  Index cost_in_passes;
};

// What a loop shares with those inside it.
struct LoopRunner::Run {
  const ops::RunContext* context;
  Index passes_left;
  Arena arena{};
  std::vector<ops::Operand> operands{};
};

std::shared_ptr<const LoopRunner::PassPlan> LoopRunner::plan_for(
    const Shape& key, const ops::Bundle<Tensor>& arguments,
    const std::vector<Tensor>& answers) const {
  // A loop whose shapes never repeat keeps its first plans, which its next run will want first.
  constexpr std::size_t kMaxPlans = 512;
  if (const auto lock = mutex_.lock_or_reset(plans_); plans_.contains(key)) return plans_[key];

  ops::Builder b(target_, answers);
  ops::Bundle<ir::ValueId> results;
  std::shared_ptr<const LoopRunner> inner;
  try {
    results = loop_->lower_pass(b, arguments);
  } catch (const ops::ValueNeeded& needed) {
    results.parts = needed.values;
    if (needed.loop) inner = std::make_shared<const LoopRunner>(needed.loop, target_, preferences_);
  }
  b.graph().outputs = results.parts;
  std::vector<TensorType> types;
  for (const ir::ValueId output : results.parts) types.push_back(b.type(output));
  passes::optimise(b.graph());
  auto net = std::make_shared<ir::StepNet>(single_step(std::move(b.graph())));
  auto plan = std::make_shared<const PassPlan>(
      PassPlan{Program(std::move(net), target_, preferences_), std::move(types), results.forms,
               inner, b.spent().loop_passes});
  check_run_memory(plan->program, plan->output_types, target_.limits);
  if (const auto lock = mutex_.lock_or_reset(plans_); plans_.size() < kMaxPlans)
    plans_.emplace(key, plan);
  return plan;
}

ops::Bundle<Tensor> LoopRunner::run_pass(const ops::Bundle<Tensor>& arguments, Run& run) const {
  Shape key;
  key.reserve(64);
  describe(arguments, key);
  std::vector<Tensor> answers;
  std::vector<Tensor> inner_results;
  for (;;) {
    const std::shared_ptr<const PassPlan> plan = plan_for(key, arguments, answers);
    if (run.passes_left < plan->cost_in_passes) ops::refuse_passes(target_.limits);
    std::vector<Tensor> outputs;
    outputs.reserve(plan->output_types.size());
    run.operands.clear();
    // An operand's pointer is not const, but no kernel writes to an input.
    for (const std::vector<Tensor>* inputs : {&arguments.parts, &std::as_const(inner_results)}) {
      for (const Tensor& input : *inputs)
        run.operands.push_back({const_cast<std::byte*>(input.bytes().data())});
    }
    const std::size_t input_count = run.operands.size();
    for (const TensorType& type : plan->output_types)
      run.operands.push_back({outputs.emplace_back(type.dtype, type.shape).mutable_bytes().data()});
    plan->program.run({.inputs = run.operands.data(),
                       .outputs = run.operands.data() + input_count,
                       .scratch = run.arena.reserve(plan->program.arena_bytes()),
                       .threads = target_.threads,
                       .context = run.context});
    if (!plan->forms.empty()) {
      run.passes_left -= plan->cost_in_passes;
      return {plan->forms, std::move(outputs)};
    }
    check_room_for_probe(answers.size(), "the pass's");
    const std::span<const std::byte> answer =
        answers.emplace_back(plan->loop ? plan->loop->run(outputs, inner_results, run) : outputs[0])
            .bytes();
    key.push_back(-1 - std::ssize(answer));  // No description has a negative number.
    const std::size_t start = key.size();
    key.resize(start + ceil_div(std::ssize(answer), sizeof(Index)));
    std::ranges::copy(answer, reinterpret_cast<std::byte*>(key.data() + start));
  }
}

Tensor LoopRunner::run(const std::vector<Tensor>& inputs, std::vector<Tensor>& results,
                       Run& run) const {
  const ops::Bundle<Tensor> own = loop_->run(
      inputs, [&](const ops::Bundle<Tensor>& arguments) { return run_pass(arguments, run); });
  results.insert(results.end(), own.parts.begin(), own.parts.end());
  Shape description;
  describe(own, description);
  return Tensor::copy_of({std::ssize(description)}, description);
}

Tensor LoopRunner::run(const std::vector<Tensor>& inputs, std::vector<Tensor>& results,
                       const ops::RunContext* context) const {
  const FlushDenormals mode;
  Run shared{context, loop_->max_passes()};
  return run(inputs, results, shared);
}

void check_room_for_probe(std::size_t probes, std::string_view whose_values) {
  constexpr std::size_t kMaxProbes = 64;
  if (probes < kMaxProbes) return;
  fail(ErrorCode::kLimitExceeded, "more than {} shapes or branches depend on {} values", kMaxProbes,
       whose_values);
}

void check_run_memory(const Program& program, const std::vector<TensorType>& outputs,
                      const Limits& limits) {
  Index bytes = program.arena_bytes();
  for (const TensorType& type : outputs) {
    check_tensor(limits, type);
    bytes += type.bytes();
  }
  check_memory(limits, bytes, "the outputs and working memory of a run");
}

}  // namespace rondel::runtime
