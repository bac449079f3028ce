#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "graph/model.h"
#include "ops/weight_cache.h"
#include "rondel/options.h"
#include "runtime/plan.h"
#include "runtime/plan_cache.h"

namespace rondel::runtime {

// What a Session and its Streams share: the model, its plans and spare workspaces. Safe to call
// from many threads. It takes inputs that have been checked against the model's declarations.
class Engine {
 public:
  Engine(graph::Model model, const SessionOptions& options);
  ~Engine();

  [[nodiscard]] const graph::Model& model() const noexcept { return model_; }
  [[nodiscard]] const std::vector<TensorInfo>& required_inputs() const noexcept {
    return required_;
  }
  [[nodiscard]] const ops::Target& target() const noexcept { return target_; }

  [[nodiscard]] const Preferences& preferences() const noexcept { return preferences_; }

  // The plan that gives the model's outputs for request.inputs. It runs any probes on the way, adds
  // their answers to the request, and marks in `probed` the inputs that they read.
  [[nodiscard]] std::shared_ptr<const Plan> resolve(PlanRequest& request,
                                                    std::vector<bool>* probed = nullptr) const;

  // In the order of the plan's output_types.
  [[nodiscard]] std::vector<Tensor> execute(const Plan& plan, const Inputs& inputs,
                                            const ops::RunContext* context = nullptr) const;

  [[nodiscard]] std::vector<Tensor> run(const Inputs& inputs) const;

 private:
  struct Workspace;

  graph::Model model_;
  std::vector<TensorInfo> required_;
  Preferences preferences_;
  mutable ops::WeightCache weights_;
  ops::Target target_;
  mutable PlanCache plans_;
  mutable std::mutex spare_mutex_;
  mutable std::vector<std::unique_ptr<Workspace>>
      spare_;  // As many as there have been calls at once.
};

}  // namespace rondel::runtime
