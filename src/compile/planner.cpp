#include "compile/planner.h"

#include "base/fail.h"
#include "base/flush_denormals.h"
#include "base/interruption.h"
#include "primitives/weight_cache.h"

namespace rondel::runtime {

std::shared_ptr<const Plan> Planner::plan_for(const PlanRequest& request, PlanRunner& runner,
                                              const ops::RunContext* context) const {
  request.split(runner.key, runner.lengths);
  std::shared_ptr<const Plan> plan = plans_.find(runner.key, runner.lengths);
  if (plan && plan->lengths == runner.lengths) return plan;

  const auto check = [context] {
    if (context != nullptr && context->interrupter != nullptr) context->interrupter->check();
  };
  const InterruptionScope scope(check);
  const FlushDenormals mode;
  try {
    ops::Target target = target_;
    if (request.on_one_thread) target.threads = 1;
    // No lock is held here, so calls with known shapes never wait for planning.
    plan = bind_plan(
        plan ? plan->source
             : make_plan(request, target, preferences_, gradient_ ? &*gradient_ : nullptr),
        runner.lengths, target_.limits);
  } catch (const Interrupted& interrupted) {
    std::rethrow_exception(interrupted.cause);
  }
  target_.weights.trim();
  plans_.keep(runner.key, plan);
  return plan;
}

std::shared_ptr<const Plan> Planner::resolve(PlanRequest& request, PlanRunner& runner,
                                             const ops::RunContext* context,
                                             std::vector<Probe>* probes) const {
  return resolve(request, runner, context, probes, nullptr);
}

std::shared_ptr<const Plan> Planner::resolve(PlanRequest& request, PlanRunner& runner,
                                             const ops::RunContext* context,
                                             std::vector<Probe>* probes, LoopBudget* budget) const {
  constexpr std::size_t kMaxProbes = 64;  // Each starts again from the arguments.
  for (;;) {
    std::shared_ptr<const Plan> plan = plan_for(request, runner, context);
    if (budget != nullptr && budget->passes_left < plan->source->cost_in_passes)
      ops::refuse_passes(target_.limits);
    if (!request.loop_results.empty()) {
      auto copy = std::make_shared<Plan>(*plan);
      copy->loop_results = request.loop_results;
      plan = std::move(copy);
    }
    if (!plan->source->is_probe) return plan;
    if (request.answers.size() == kMaxProbes) {
      fail(ErrorCode::kLimitExceeded, "more than {} shapes or branches depend on {} values",
           kMaxProbes, request.loop ? "the pass's" : "the inputs'");
    }
    const std::vector<Tensor> found = runner.run_to_tensors(*plan, request.arguments, context);
    const auto& loop = plan->source->loop;
    request.answers.push_back(loop ? run_loop(loop, found, request, runner, context, budget)
                                   : found[0]);
    if (probes != nullptr) probes->push_back({plan, request.answers.back()});
  }
}

Tensor Planner::run_loop(const std::shared_ptr<const ops::DynamicLoop>& loop,
                         const std::vector<Tensor>& inputs, PlanRequest& request,
                         PlanRunner& runner, const ops::RunContext* context,
                         LoopBudget* budget) const {
  LoopBudget own{loop->max_passes(inputs)};
  if (budget == nullptr) budget = &own;
  Arguments arguments;
  const auto run_pass = [&](const ops::Bundle<Tensor>& given) {
    arguments.clear();
    for (const Tensor& part : given.parts) arguments.emplace_back(buffer_of({}, part));
    PlanRequest pass{.arguments = arguments, .loop = loop, .forms = given.forms};
    const std::shared_ptr<const Plan> plan = resolve(pass, runner, context, nullptr, budget);
    budget->passes_left -= plan->source->cost_in_passes;
    return ops::Bundle<Tensor>{plan->source->forms,
                               runner.run_to_tensors(*plan, arguments, context)};
  };
  const ops::Bundle<Tensor> results = loop->run(inputs, run_pass);
  request.loop_results.insert(request.loop_results.end(), results.parts.begin(),
                              results.parts.end());
  Shape description;
  describe(results, description);
  return Tensor::copy_of({std::ssize(description)}, description);
}

}  // namespace rondel::runtime
