#include "session/engine.h"

#include "base/fail.h"
#include "base/flush_denormals.h"
#include "compile/loop_runner.h"
#include "cuda/accelerator.h"
#include "ir/fingerprint.h"
#include "model/placement.h"
#include "passes/passes.h"
#include "sched/cpu_count.h"
#include "sched/pool.h"

namespace rondel::runtime {
namespace {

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

Engine::Engine(ir::Model model, const SessionOptions& options,
               std::function<std::uint64_t()> fingerprint, std::optional<GradientSpec> gradient)
    : model_(std::move(model)),
      fingerprint_(std::move(fingerprint)),
      gradient_(std::move(gradient)),
      required_(model_.required_inputs()),
      preferences_{options.strategy, options.partition, cuda::open_accelerator(options)},
      target_{kernels::select_kernels(),      weights_,
              checked_threads(options),       precision_from_name(options.precision),
              checked_limits(options.limits), gradient_.has_value()} {
  if (!fingerprint_) fingerprint_ = [own = ir::fingerprint_of(model_)] { return own; };
  const FlushDenormals mode;
  model::place(model_, options, target_);
  passes::prepare(model_.graph, target_);
}

Engine::~Engine() = default;

std::shared_ptr<const Plan> Engine::resolve(PlanRequest& request, const ops::RunContext* context,
                                            std::vector<Probe>* probes) const {
  if (gradient_) request.gradient = &*gradient_;
  for (;;) {
    std::shared_ptr<const Plan> plan = plans_.get(request.key(), [&] {
      const FlushDenormals mode;
      ops::Target target = target_;
      if (request.on_one_thread) target.threads = 1;
      return make_plan(request.rewritten != nullptr ? *request.rewritten : model_, request, target,
                       preferences_);
    });
    if (!request.loop_results.empty()) {
      auto copy = std::make_shared<Plan>(*plan);
      copy->loop_results = request.loop_results;
      plan = std::move(copy);
    }
    if (!plan->is_probe) return plan;
    check_room_for_probe(request.answers.size(), "the inputs'");
    const std::vector<Tensor> found = execute(*plan, request.inputs, context);
    request.answers.push_back(plan->loop ? plan->loop->run(found, request.loop_results, context)
                                         : found[0]);
    if (probes != nullptr) probes->push_back({plan, request.answers.back()});
  }
}

std::vector<Tensor> Engine::execute(const Plan& plan, const Inputs& inputs,
                                    const ops::RunContext* context) const {
  const auto workspace = lease_workspace();
  workspace->arguments.assign(inputs.size(), std::nullopt);
  for (const int input : plan.inputs) workspace->arguments[input] = buffer_of({}, *inputs[input]);
  return workspace->run_to_tensors(plan, context);
}

}  // namespace rondel::runtime
