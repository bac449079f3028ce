#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "compile/plan.h"
#include "compile/plan_cache.h"
#include "ir/model.h"
#include "primitives/weight_cache.h"
#include "rondel/options.h"
#include "session/run_queue.h"
#include "session/stream_specs.h"
#include "session/workspace.h"

namespace rondel::runtime {

// What a Session and its Streams share: the model, its plans and spare workspaces. Safe to call
// from many threads. It takes inputs that have been checked against the model's declarations.
class Engine {
 public:
  // A `fingerprint` stands in for the model's own. With a `gradient`, every plan has a backward
  // one.
  Engine(ir::Model model, const SessionOptions& options,
         std::function<std::uint64_t()> fingerprint = {},
         std::optional<GradientSpec> gradient = {});
  ~Engine();

  [[nodiscard]] const ir::Model& model() const noexcept { return model_; }
  [[nodiscard]] std::uint64_t fingerprint() const { return fingerprint_(); }
  [[nodiscard]] const std::vector<TensorInfo>& required_inputs() const noexcept {
    return required_;
  }
  [[nodiscard]] const ops::Target& target() const noexcept { return target_; }
  [[nodiscard]] StreamSpecs& stream_specs() const noexcept { return stream_specs_; }
  [[nodiscard]] RunQueue& queue() const noexcept { return queue_; }

  // Without a lock, and without allocating once as many calls have been in progress at once.
  [[nodiscard]] SpareWorkspaces::Lease lease_workspace() const { return spare_.lease(*this); }

  [[nodiscard]] const Preferences& preferences() const noexcept { return preferences_; }

  // The plan that gives the model's outputs for request.inputs. It runs any probes on the way, adds
  // their answers to the request, and appends them to `probes`.
  [[nodiscard]] std::shared_ptr<const Plan> resolve(PlanRequest& request,
                                                    const ops::RunContext* context = nullptr,
                                                    std::vector<Probe>* probes = nullptr) const;

  // In the order of the plan's output_types.
  [[nodiscard]] std::vector<Tensor> execute(const Plan& plan, const Inputs& inputs,
                                            const ops::RunContext* context = nullptr) const;

 private:
  ir::Model model_;
  std::function<std::uint64_t()> fingerprint_;
  std::optional<GradientSpec> gradient_;
  std::vector<TensorInfo> required_;
  Preferences preferences_;
  mutable ops::WeightCache weights_;
  ops::Target target_;
  mutable PlanCache plans_;
  mutable SpareWorkspaces spare_;
  mutable StreamSpecs stream_specs_;
  mutable RunQueue queue_;
};

}  // namespace rondel::runtime
