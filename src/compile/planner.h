#pragma once

#include <memory>
#include <vector>

#include "compile/plan_cache.h"
#include "compile/plan_runner.h"

namespace rondel::runtime {

struct Probe {
  std::shared_ptr<const Plan> plan;
  Tensor answer;
};

// Finds or makes the plans of one session: its model's, its streams' and its loops' passes'. Safe
// to call from many threads.
class Planner {
 public:
  // With a `gradient`, every plan of a model has a backward one.
  Planner(const ops::Target& target, Preferences preferences,
          std::optional<GradientSpec> gradient = {})
      : target_(target), preferences_(std::move(preferences)), gradient_(std::move(gradient)) {}

  [[nodiscard]] const ops::Target& target() const noexcept { return target_; }
  [[nodiscard]] const Preferences& preferences() const noexcept { return preferences_; }

  // The plan that gives the outputs. It runs any probes on the way, adds their answers to the
  // request, and appends them to `probes`. The context can end planning as it can a run.
  [[nodiscard]] std::shared_ptr<const Plan> resolve(PlanRequest& request, PlanRunner& runner,
                                                    const ops::RunContext* context = nullptr,
                                                    std::vector<Probe>* probes = nullptr) const;

 private:
  // What a loop shares with those inside it.
  struct LoopBudget {
    Index passes_left;
  };

  [[nodiscard]] std::shared_ptr<const Plan> resolve(PlanRequest& request, PlanRunner& runner,
                                                    const ops::RunContext* context,
                                                    std::vector<Probe>* probes,
                                                    LoopBudget* budget) const;
  [[nodiscard]] std::shared_ptr<const Plan> plan_for(const PlanRequest& request, PlanRunner& runner,
                                                     const ops::RunContext* context) const;
  // Adds the loop's results to the request, and returns the answer that lowering asked for.
  [[nodiscard]] Tensor run_loop(const std::shared_ptr<const ops::DynamicLoop>& loop,
                                const std::vector<Tensor>& inputs, PlanRequest& request,
                                PlanRunner& runner, const ops::RunContext* context,
                                LoopBudget* budget) const;

  ops::Target target_;
  Preferences preferences_;
  std::optional<GradientSpec> gradient_;
  mutable PlanCache plans_;
};

}  // namespace rondel::runtime
