#pragma once

#include <vector>

#include "sched/descriptor.h"
#include "sched/net_spec.h"

namespace rondel::sched {

// Operators that must advance through time together, because they lie on a common cycle. An
// operator on no cycle is a stage alone and takes a whole block of steps in one call. That is what
// hoists an input projection out of a cell, whatever the cell.
struct Stage {
  std::vector<int> links;  // Called once for the block, before the others.
  std::vector<int> ops;    // In list order.
  bool recurrent = false;
  bool stepwise = false;  // `ops` take turns, a step each, rather than a block each.
  double cost_ns = 0;     // Of one step.

  template <class Visitor>
  void for_each_operator(const Visitor& visit) const {
    for (const int op : links) visit(op);
    for (const int op : ops) visit(op);
  }
};

// The stages in an order in which every edge between two of them points forwards.
[[nodiscard]] std::vector<Stage> find_stages(const NetSpec& net,
                                             const std::vector<RNNNetOperator>& operators);

// A stage for each operator, in list order. Valid only for blocks of one step.
[[nodiscard]] std::vector<Stage> single_stages(const NetSpec& net);

}  // namespace rondel::sched
