#include "graph/dependency_graph.h"

#include <functional>
#include <queue>

#include "base/fail.h"

namespace rondel::graph {
namespace {

void check_id(const char* kind, int id, int count) {
  if (id < 0 || id >= count) {
    fail(ErrorCode::kInvalidArgument, "there is no {} {} in a graph of {}", kind, id, count);
  }
}

}  // namespace

TensorId DependencyGraph::add_tensor() {
  tensors_.emplace_back();
  return tensor_count() - 1;
}

OperatorId DependencyGraph::add_operator(std::vector<TensorId> inputs,
                                         std::vector<TensorId> outputs) {
  for (const TensorId tensor : inputs) check_id("tensor", tensor, tensor_count());
  for (const TensorId tensor : outputs) check_id("tensor", tensor, tensor_count());
  const OperatorId op = operator_count();
  for (const TensorId tensor : inputs) tensors_[tensor].to.push_back(op);
  for (const TensorId tensor : outputs) tensors_[tensor].from.push_back(op);
  operators_.push_back({std::move(inputs), std::move(outputs)});
  return op;
}

const DependencyGraph::Edges& DependencyGraph::tensor_edges(TensorId tensor) const {
  check_id("tensor", tensor, tensor_count());
  return tensors_[tensor];
}

const DependencyGraph::Edges& DependencyGraph::operator_edges(OperatorId op) const {
  check_id("operator", op, operator_count());
  return operators_[op];
}

std::span<const TensorId> DependencyGraph::inputs(OperatorId op) const {
  return operator_edges(op).from;
}
std::span<const TensorId> DependencyGraph::outputs(OperatorId op) const {
  return operator_edges(op).to;
}
std::span<const OperatorId> DependencyGraph::producers(TensorId tensor) const {
  return tensor_edges(tensor).from;
}
std::span<const OperatorId> DependencyGraph::consumers(TensorId tensor) const {
  return tensor_edges(tensor).to;
}

std::vector<OperatorId> DependencyGraph::topological_order() const {
  std::vector<std::size_t> waiting(operators_.size(), 0);
  std::priority_queue<OperatorId, std::vector<OperatorId>, std::greater<>> ready;
  for (OperatorId op = 0; op < operator_count(); ++op) {
    for (const TensorId tensor : inputs(op)) waiting[op] += producers(tensor).size();
    if (waiting[op] == 0) ready.push(op);
  }
  std::vector<OperatorId> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const TensorId tensor : outputs(order.back())) {
      for (const OperatorId consumer : consumers(tensor)) {
        if (--waiting[consumer] == 0) ready.push(consumer);
      }
    }
  }
  return order;
}

std::vector<bool> DependencyGraph::operators_feeding(std::span<const TensorId> tensors) const {
  std::vector<bool> feeds(operators_.size(), false);
  std::vector<TensorId> pending(tensors.begin(), tensors.end());
  while (!pending.empty()) {
    const TensorId tensor = pending.back();
    pending.pop_back();
    for (const OperatorId op : producers(tensor)) {
      if (feeds[op]) continue;
      feeds[op] = true;
      pending.insert(pending.end(), inputs(op).begin(), inputs(op).end());
    }
  }
  return feeds;
}

}  // namespace rondel::graph
