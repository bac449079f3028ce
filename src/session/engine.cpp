#include "session/engine.h"

#include "base/fail.h"
#include "base/flush_denormals.h"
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
               std::function<std::uint64_t()> fingerprint,
               const std::optional<GradientSpec>& gradient)
    : model_(std::move(model)),
      fingerprint_(std::move(fingerprint)),
      required_(model_.required_inputs()),
      planner_({kernels::select_kernels(), weights_, checked_threads(options),
                precision_from_name(options.precision), checked_limits(options.limits),
                gradient.has_value()},
               {options.strategy, options.partition, cuda::open_accelerator(options)}, gradient) {
  if (!fingerprint_) fingerprint_ = [own = ir::fingerprint_of(model_)] { return own; };
  const FlushDenormals mode;
  model::place(model_, options, target());
  passes::prepare(model_.graph, target());
}

Engine::~Engine() = default;

}  // namespace rondel::runtime
