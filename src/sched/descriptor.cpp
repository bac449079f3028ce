#include "sched/descriptor.h"

#include <algorithm>

namespace rondel::sched {

void derive_from_parents(std::vector<RNNNetOperator>& operators) {
  int order = 0;
  for (RNNNetOperator& op : operators) {
    op.order = order++;
    std::ranges::sort(op.parents);
    op.parents.erase(std::unique(op.parents.begin(), op.parents.end()), op.parents.end());
    for (const Edge& parent : op.parents) {
      ++op.dynamic_inputs;
      if (parent.recurrent) ++op.recurrent_inputs;
      operators[parent.op].dependents.push_back({parent.recurrent, op.order});
    }
    op.frontier = op.dynamic_inputs == op.recurrent_inputs;
  }
  for (RNNNetOperator& op : operators) std::ranges::sort(op.dependents);
}

}  // namespace rondel::sched
