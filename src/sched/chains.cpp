#include "sched/chains.h"

#include <algorithm>

namespace rondel::sched {
namespace {

std::vector<OperatorNode> stage_graph(const std::vector<Stage>& stages, const NetSpec& net,
                                      const std::vector<RNNNetOperator>& operators) {
  std::vector<OperatorNode> nodes(stages.size());
  std::vector<int> stage_of(operators.size(), static_cast<int>(stages.size()));
  for (int index = 0; index < std::ssize(stages); ++index) {
    OperatorNode& node = nodes[index];
    // A recurrence counts as a device of its own, so that layers get chains that can overlap.
    if (stages[index].recurrent) node.device = -1 - index;
    stages[index].for_each_operator([&](int op) {
      stage_of[op] = index;
      node.is_async |= net.operators[op].is_async;
      for (const Edge& parent : operators[op].parents) {
        if (stage_of[parent.op] < index) node.parents.push_back(stage_of[parent.op]);
      }
    });
  }
  return nodes;
}

// Joins consecutive chains only, so no path can leave the result and come back to it.
class Joiner {
 public:
  explicit Joiner(const ChainPolicy& policy) : policy_(policy) {}

  // `latest_parent` is the last of the parts added so far that this one depends on, or -1.
  void add(Chain part, bool is_async, int latest_parent) {
    const bool recurrent = std::ranges::any_of(part.stages, &Stage::recurrent);
    if (!joins(part, recurrent, is_async, latest_parent >= first_part_)) {
      chains.emplace_back();
      holds_recurrence_ = false;
      first_part_ = parts_;
    }
    std::ranges::move(part.stages, std::back_inserter(chains.back().stages));
    chains.back().cost_ns += part.cost_ns;
    holds_recurrence_ |= recurrent;
    closed_ = is_async;
    ++parts_;
  }

  std::vector<Chain> chains;

 private:
  [[nodiscard]] bool joins(const Chain& part, bool recurrent, bool is_async,
                           bool fed_by_last) const {
    if (closed_) return false;
    if (policy_.one_chain) return true;
    if (policy_.partition != Partition::kChains || policy_.grain_ns <= 0 || is_async) return false;
    if (chains.back().cost_ns < policy_.grain_ns) return true;
    if (!recurrent) return part.cost_ns < policy_.grain_ns;
    return fed_by_last && !holds_recurrence_ && !policy_.detach_hoisted;
  }

  const ChainPolicy& policy_;
  bool closed_ = true;
  bool holds_recurrence_ = false;
  int parts_ = 0;
  int first_part_ = 0;  // Of the last chain.
};

}  // namespace

std::vector<Chain> make_chains(std::vector<Stage> stages, const NetSpec& net,
                               const std::vector<RNNNetOperator>& operators,
                               const ChainPolicy& policy) {
  const std::vector<OperatorNode> nodes = stage_graph(stages, net, operators);
  Joiner joiner(policy);
  for (const ChainNode& node :
       partition_graph(nodes, policy.one_chain ? Partition::kSingleOperators : policy.partition)) {
    Chain part;
    for (const int stage : node.operators)
      part.cost_ns += part.stages.emplace_back(std::move(stages[stage])).cost_ns;
    joiner.add(std::move(part), nodes[node.operators.back()].is_async,
               node.parents.empty() ? -1 : node.parents.back());
  }
  return std::move(joiner.chains);
}

}  // namespace rondel::sched
