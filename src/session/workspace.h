// All that one call in progress needs, kept for the next so that a warm call allocates nothing.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "base/memory.h"
#include "compile/planner.h"
#include "session/feeds.h"

namespace rondel::runtime {

class Engine;
struct StreamSpec;

// A stream's states, in the order of its pairs. Many streams share one list.
using StateTypes = std::shared_ptr<const std::vector<TensorType>>;

// What a call asks of a plan, apart from its arguments. See PlanRequest.
struct CallForm {
  const StreamSpec* stream = nullptr;
  std::optional<Index> frames{};
  std::optional<Index> streams{};
  bool on_one_thread = false;
};

// The plan for a call's exact shapes.
struct CachedPlan {
  std::vector<Index> key;
  std::vector<Probe> probes{};  // The plan holds for as long as these give the same answers.
  std::shared_ptr<const Plan> plan{};
  // For a stream: its states before the call, where it has any yet, and after it.
  std::vector<TensorType> given_states{};
  StateTypes states{};
  bool keeps_shapes = false;  // Those are the same.
  std::size_t weight = 1;     // How many of a workspace's places it takes.
};

class Workspace : public PlanRunner {
 public:
  // It remembers the plans of that many shapes, which spares a warm call the planner's lock. By
  // default that is 32, or as few as 2 for a large model.
  explicit Workspace(const Engine& engine, std::optional<std::size_t> capacity = {});

  // Valid until the next call.
  [[nodiscard]] std::span<const InputBuffer> view(const NamedTensors& feeds);

  // For the present arguments, which are one frame's or one stream's. It runs any probes.
  [[nodiscard]] std::shared_ptr<const CachedPlan> plan_for(const CallForm& form,
                                                           const ops::RunContext* context);
  // The plan most recently remembered for such a call, or null. Its probes are not run.
  [[nodiscard]] std::shared_ptr<const CachedPlan> recall(const CallForm& form);
  // Under the key of the present arguments, in place of any other.
  std::shared_ptr<const CachedPlan> remember(const CallForm& form, CachedPlan cached);

  // On the present arguments.
  void run(const Plan& plan, const ops::RunContext* context, int threads = 0) {
    PlanRunner::run(plan, arguments, context, threads);
  }
  [[nodiscard]] std::vector<Tensor> run_to_tensors(const Plan& plan,
                                                   const ops::RunContext* context) {
    return PlanRunner::run_to_tensors(plan, arguments, context);
  }

  Arguments arguments;
  Arena staging;  // For the caller to use as it likes.

 private:
  using Recent = std::vector<std::shared_ptr<const CachedPlan>>;

  Recent::iterator find(const CallForm& form);
  [[nodiscard]] CachedPlan resolve(const CallForm& form, std::vector<Probe> probes,
                                   const ops::RunContext* context);

  const Engine& engine_;
  std::size_t capacity_;
  bool keeps_all_;
  Recent recent_;  // The most recently used first.
  std::vector<Index> key_;
  std::vector<InputBuffer> viewed_;
};

// The workspaces of calls that have ended. Safe to call from many threads, and free of locks.
class SpareWorkspaces {
 public:
  struct GiveBack {
    SpareWorkspaces* spares;
    std::size_t slot;  // Tried first, so that calls in the same order get the same ones again.
    void operator()(Workspace* workspace) const noexcept;
  };
  using Lease = std::unique_ptr<Workspace, GiveBack>;

  SpareWorkspaces() = default;
  SpareWorkspaces(const SpareWorkspaces&) = delete;
  SpareWorkspaces& operator=(const SpareWorkspaces&) = delete;
  ~SpareWorkspaces();

  [[nodiscard]] Lease lease(const Engine& engine);

 private:
  std::array<std::atomic<Workspace*>, 256> slots_{};
};

}  // namespace rondel::runtime
