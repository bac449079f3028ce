#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "session/snapshot.h"
#include "session/workspace.h"
#include "streaming/stream_spec.h"

namespace rondel::runtime {

// A stream's states, in one block of memory so that each costs only its elements.
class StreamState {
 public:
  // Throws Error unless the snapshot's states are those of `spec`.
  [[nodiscard]] static StreamState from(const Snapshot& snapshot, const StreamSpec& spec);
  // The tensors borrow the states' elements.
  [[nodiscard]] std::vector<Snapshot::State> entries(const StreamSpec& spec) const;

  // Null before the first push.
  [[nodiscard]] const StateTypes& types() const noexcept { return types_; }
  void reset() noexcept { types_.reset(); }

  // Adds the states to a workspace whose arguments are a push's feeds, and finds the push's plan.
  // Throws Error if the model could not take the states that it gives, or the batch has changed.
  [[nodiscard]] std::shared_ptr<const CachedPlan> attach(const StreamSpec& spec,
                                                         Workspace& workspace,
                                                         const ops::RunContext* context);

  // So that advance() to those types cannot fail. It may move the elements.
  void reserve(const StateTypes& types) { bytes_.reserve(block_bytes(*types)); }
  // Takes the next states from a push's results, which have a place for each output.
  void advance(const StreamSpec& spec, const StateTypes& types,
               std::span<std::byte* const> results);

  [[nodiscard]] static Index block_bytes(const std::vector<TensorType>& types) noexcept;

 private:
  [[nodiscard]] std::shared_ptr<const CachedPlan> plan_with(const std::vector<TensorType>& types,
                                                            const StreamSpec& spec,
                                                            Workspace& workspace,
                                                            const ops::RunContext* context) const;
  [[nodiscard]] std::shared_ptr<const CachedPlan> plan_with_zeros(
      const std::vector<TensorType>& types, const StreamSpec& spec, Workspace& workspace,
      const ops::RunContext* context);
  // It has no plan, only the types of the states before the first push with these feeds.
  [[nodiscard]] static std::shared_ptr<const CachedPlan> find_start(const StreamSpec& spec,
                                                                    Workspace& workspace,
                                                                    const ops::RunContext* context);

  std::vector<std::byte> bytes_;  // First, so that an assignment that throws has changed nothing.
  StateTypes types_;
};

}  // namespace rondel::runtime
