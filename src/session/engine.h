#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "compile/planner.h"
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
         const std::optional<GradientSpec>& gradient = {});
  ~Engine();

  [[nodiscard]] const ir::Model& model() const noexcept { return model_; }
  [[nodiscard]] std::uint64_t fingerprint() const { return fingerprint_(); }
  [[nodiscard]] const std::vector<TensorInfo>& required_inputs() const noexcept {
    return required_;
  }
  [[nodiscard]] const ops::Target& target() const noexcept { return planner_.target(); }
  [[nodiscard]] StreamSpecs& stream_specs() const noexcept { return stream_specs_; }
  [[nodiscard]] RunQueue& queue() const noexcept { return queue_; }

  // Without a lock, and without allocating once as many calls have been in progress at once.
  [[nodiscard]] SpareWorkspaces::Lease lease_workspace() const { return spare_.lease(*this); }

  [[nodiscard]] const Planner& planner() const noexcept { return planner_; }

 private:
  ir::Model model_;
  std::function<std::uint64_t()> fingerprint_;
  std::vector<TensorInfo> required_;
  mutable ops::WeightCache weights_;
  Planner planner_;
  mutable SpareWorkspaces spare_;
  mutable StreamSpecs stream_specs_;
  mutable RunQueue queue_;
};

}  // namespace rondel::runtime
