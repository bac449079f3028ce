#include "sched/stages.h"

#include <algorithm>
#include <utility>

namespace rondel::sched {
namespace {

void add_to_stage(Stage& stage, const NetSpec& net, int op) {
  (net.operators[op].is_link ? stage.links : stage.ops).push_back(op);
  stage.cost_ns += net.operators[op].cost_ns;
}

// Tarjan's algorithm over the parent edges, without recursion. It completes a component after all
// that it depends on, and starting from each operator in turn keeps close to list order.
class ComponentFinder {
 public:
  explicit ComponentFinder(const std::vector<RNNNetOperator>& operators)
      : operators_(operators), entered_(operators.size(), kUnseen), low_(operators.size()) {}

  std::vector<std::vector<int>> find() && {
    // Links stand at the front of the list, and would pull their cycles forwards with them.
    for (const bool links : {false, true}) {
      for (const RNNNetOperator& op : operators_) {
        if (op.link_op == links && entered_[op.order] == kUnseen) explore(op.order);
      }
    }
    return std::move(components_);
  }

 private:
  static constexpr int kUnseen = -1;
  static constexpr int kDone = -2;

  void enter(int op) {
    entered_[op] = low_[op] = static_cast<int>(open_.size());
    open_.push_back(op);
    path_.emplace_back(op, 0);
  }

  void explore(int root) {
    enter(root);
    while (!path_.empty()) {
      const int op = path_.back().first;
      std::size_t& next_parent = path_.back().second;
      if (next_parent == operators_[op].parents.size()) {
        path_.pop_back();
        if (low_[op] == entered_[op]) close_component(op);
        continue;
      }
      const int parent = operators_[op].parents[next_parent].op;
      if (entered_[parent] == kUnseen) {
        enter(parent);  // This edge is looked at again when the parent has been explored.
        continue;
      }
      if (entered_[parent] != kDone) low_[op] = std::min(low_[op], low_[parent]);
      ++next_parent;
    }
  }

  void close_component(int head) {
    const int first = entered_[head];
    std::vector<int>& members = components_.emplace_back(open_.begin() + first, open_.end());
    open_.resize(first);
    for (const int op : members) entered_[op] = kDone;
    std::ranges::sort(members);
  }

  const std::vector<RNNNetOperator>& operators_;
  std::vector<int> entered_;  // The position in open_, kUnseen or kDone.
  std::vector<int> low_;
  std::vector<int> open_;
  std::vector<std::pair<int, std::size_t>> path_;
  std::vector<std::vector<int>> components_;
};

}  // namespace

std::vector<Stage> find_stages(const NetSpec& net, const std::vector<RNNNetOperator>& operators) {
  std::vector<Stage> stages;
  for (const std::vector<int>& members : ComponentFinder(operators).find()) {
    Stage& stage = stages.emplace_back();
    for (const int op : members) add_to_stage(stage, net, op);
    const int first = members.front();
    stage.recurrent = members.size() > 1 ||
                      std::ranges::binary_search(operators[first].parents, Edge{true, first});
    const bool carries_itself = stage.ops.size() == 1 && net.operators[stage.ops[0]].is_sequential;
    stage.stepwise = stage.recurrent && !carries_itself;
  }
  return stages;
}

std::vector<Stage> single_stages(const NetSpec& net) {
  std::vector<Stage> stages(net.operators.size());
  for (int op = 0; op < std::ssize(stages); ++op) add_to_stage(stages[op], net, op);
  return stages;
}

}  // namespace rondel::sched
