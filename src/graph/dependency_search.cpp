// The DependencyGraph's paths and orders. None recurses, so depth is no limit.
#include <algorithm>
#include <cstdint>

#include "graph/readiness.h"
#include "rondel/dependency_graph.h"

namespace rondel {

std::vector<bool> DependencyGraph::operators_feeding(std::span<const TensorId> tensors) const {
  std::vector<bool> feeds(operators_.size(), false);
  std::vector<bool> seen(tensors_.size(), false);
  std::vector<TensorId> pending(tensors.begin(), tensors.end());
  while (!pending.empty()) {
    const TensorId tensor = pending.back();
    pending.pop_back();
    const std::span<const OperatorId> writers = producers(tensor);
    if (seen[tensor]) continue;
    seen[tensor] = true;
    for (const OperatorId op : writers) {
      if (!feeds[op]) pending.insert(pending.end(), inputs(op).begin(), inputs(op).end());
      feeds[op] = true;
    }
  }
  return feeds;
}

bool DependencyGraph::path_from_operator(OperatorId from, OperatorId to) const {
  (void)operator_edges(from);
  return from == to || operators_feeding(inputs(to))[from];
}

bool DependencyGraph::path_from_tensor(TensorId from, OperatorId to) const {
  const std::vector<bool> feeds = operators_feeding(inputs(to));
  return std::ranges::any_of(consumers(from), [&](OperatorId op) { return op == to || feeds[op]; });
}

void DependencyGraph::refuse_cycle(OperatorId op, std::span<const TensorId> inputs,
                                   std::span<const TensorId> outputs) const {
  std::vector<TensorId> written(outputs.begin(), outputs.end());
  std::ranges::sort(written);
  bool has_predecessor = false;
  bool has_successor = false;
  for (const TensorId tensor : inputs) {
    has_predecessor |= !producers(tensor).empty();
    if (std::ranges::binary_search(written, tensor)) throw CycleError(op);
  }
  for (const TensorId tensor : outputs) has_successor |= !consumers(tensor).empty();
  if (!has_predecessor || !has_successor) return;
  const std::vector<bool> feeds = operators_feeding(inputs);
  for (const TensorId tensor : outputs) {
    if (std::ranges::any_of(consumers(tensor), [&](OperatorId reader) { return feeds[reader]; }))
      throw CycleError(op);
  }
}

std::vector<OperatorPack> DependencyGraph::topological_order() const {
  graph::Readiness readiness(*this);
  std::vector<OperatorId> ready = root_operators();
  std::vector<OperatorPack> order;
  while (order.size() < ready.size()) {
    const OperatorId op = ready[order.size()];
    order.push_back({op, operators_[op]->from, operators_[op]->to});
    readiness.take(op, [&](OperatorId freed) { ready.push_back(freed); });
  }
  return order;
}

std::vector<OperatorId> DependencyGraph::restore_order(std::span<const OperatorId> listed) const {
  // A depth-first walk back through both kinds of node, which places each after all that it needs.
  enum class Mark : std::uint8_t { kUnseen, kOnPath, kPlaced };
  struct Visit {
    int id;
    std::size_t next;
  };
  std::vector<Mark> operator_marks(operators_.size());
  std::vector<Mark> tensor_marks(tensors_.size());
  std::vector<OperatorId> order;
  std::vector<Visit> path;  // Operators and tensors in turn.
  const auto enter = [&](int id) {
    const bool is_operator = path.size() % 2 == 0;
    Mark& mark = (is_operator ? operator_marks : tensor_marks)[id];
    if (mark == Mark::kOnPath) throw CycleError(is_operator ? id : path.back().id);
    if (mark == Mark::kPlaced) return;
    mark = Mark::kOnPath;
    path.push_back({id, 0});
  };
  const auto place = [&](OperatorId root) {
    (void)operator_edges(root);
    for (enter(root); !path.empty();) {
      const bool is_operator = path.size() % 2 == 1;
      Visit& visit = path.back();
      const std::vector<int>& needed = (is_operator ? operators_ : tensors_)[visit.id]->from;
      if (visit.next < needed.size()) {
        enter(needed[visit.next++]);
        continue;
      }
      (is_operator ? operator_marks : tensor_marks)[visit.id] = Mark::kPlaced;
      if (is_operator) order.push_back(visit.id);
      path.pop_back();
    }
  };
  std::ranges::for_each(listed, place);
  std::ranges::for_each(operators(), place);
  return order;
}

}  // namespace rondel
