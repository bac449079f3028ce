// All that one call in progress needs, kept for the next so that a warm call allocates nothing.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "base/memory.h"
#include "compile/plan.h"
#include "session/feeds.h"

namespace rondel::runtime {

class Engine;
struct StreamSpec;

struct Probe {
  std::shared_ptr<const Plan> plan;
  Tensor answer;
};

// A stream's states, in the order of its pairs. Many streams share one list.
using StateTypes = std::shared_ptr<const std::vector<TensorType>>;

// What a call asks of a plan, apart from its arguments. See PlanRequest.
struct CallForm {
  const StreamSpec* stream = nullptr;
  std::optional<Index> frames{};
  std::optional<Index> streams{};
  bool on_one_thread = false;
};

// The way from a call's shapes to its plan.
struct CachedPlan {
  std::vector<Index> key;
  std::vector<Probe> probes{};  // The plan holds for as long as these give the same answers.
  std::shared_ptr<const Plan> plan{};
  StateTypes states{};  // For a stream: after the call.
};

class Workspace {
 public:
  // It remembers that many routes, which spares a warm call the lock on the engine's plans.
  explicit Workspace(const Engine& engine, std::size_t max_routes = 32)
      : engine_(engine), max_routes_(max_routes) {}

  // Valid until the next call.
  [[nodiscard]] std::span<const InputBuffer> view(const NamedTensors& feeds);

  // For the present arguments, which are one frame's or one stream's. It runs any probes.
  [[nodiscard]] std::shared_ptr<const CachedPlan> route(const CallForm& form,
                                                        const ops::RunContext* context);
  // The route most recently remembered for such a call, or null. Its probes are not run.
  [[nodiscard]] std::shared_ptr<const CachedPlan> recall(const CallForm& form);
  // Under the key of the present arguments, in place of any other.
  std::shared_ptr<const CachedPlan> remember(const CallForm& form, CachedPlan route);

  // Makes every result null.
  void clear_results(const Plan& plan) { results.assign(plan.output_types.size(), nullptr); }
  // A tensor that the run will fill.
  [[nodiscard]] Tensor new_result(const Plan& plan, int output);
  // From the arguments to the results. A result that is null gets a place in the workspace, which
  // lasts until the next run. `threads` is the session's if 0.
  void run(const Plan& plan, const ops::RunContext* context, int threads = 0);
  // With a new tensor for every result.
  [[nodiscard]] std::vector<Tensor> run_to_tensors(const Plan& plan,
                                                   const ops::RunContext* context);

  Arguments arguments;
  std::vector<std::byte*> results;  // For each of the plan's output_types.
  Arena staging;                    // For the caller to use as it likes.

 private:
  using Routes = std::vector<std::shared_ptr<const CachedPlan>>;

  Routes::iterator find(const CallForm& form);
  [[nodiscard]] CachedPlan make_route(const CallForm& form, std::vector<Probe> probes,
                                      const ops::RunContext* context) const;

  const Engine& engine_;
  std::size_t max_routes_;
  Routes routes_;  // The most recently used first.
  std::vector<Index> key_;
  std::vector<InputBuffer> viewed_;
  std::vector<ops::Operand> operands_;
  Arena arena_;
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
