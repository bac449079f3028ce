#pragma once

#include <compare>
#include <vector>

namespace rondel::sched {

struct Edge {
  bool recurrent = false;  // It joins consecutive steps, rather than lying within one.
  int op = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the 0 in a defaulted comparison.
  auto operator<=>(const Edge&) const = default;
};

// An operator's place among the others. Made once a plan, and shared by all timesteps and runs.
// A chain of operators has one too, whose "step" is a block of timesteps.
struct RNNNetOperator {
  int order = 0;
  std::vector<Edge> parents;     // Sorted, so the edges within a step come first.
  std::vector<Edge> dependents;  // Likewise.
  int dynamic_inputs = 0;        // All incoming edges.
  int recurrent_inputs = 0;      // Those of them that come from the previous step.
  bool frontier = false;         // No parent within the step, so it can start one.
  bool link_op = false;
  bool has_timestep = false;
};

// Fills in everything that follows from `parents`, which may hold repeats in any order.
void derive_from_parents(std::vector<RNNNetOperator>& operators);

}  // namespace rondel::sched
