// Building and editing a DependencyGraph. Its searches are in dependency_search.cpp.
#include "rondel/dependency_graph.h"

#include <algorithm>

#include "base/fail.h"

namespace rondel {
namespace {

template <class Nodes>
bool exists(const Nodes& nodes, int id) noexcept {
  return id >= 0 && id < std::ssize(nodes) && nodes[id];
}

template <class Nodes, class Test>
std::vector<int> ids_where(const Nodes& nodes, const Test& test) {
  std::vector<int> ids;
  for (int id = 0; id < std::ssize(nodes); ++id) {
    if (nodes[id] && test(id)) ids.push_back(id);
  }
  return ids;
}

template <class Nodes>
void remove_node(Nodes& own, Nodes& others, int id) {
  for (const int other : own[id]->from) std::erase(others[other]->to, id);
  for (const int other : own[id]->to) std::erase(others[other]->from, id);
  own[id].reset();
}

template <class Nodes>
bool same_nodes(const Nodes& a, const Nodes& b) {
  for (int id = 0; id < std::max(std::ssize(a), std::ssize(b)); ++id) {
    if (exists(a, id) != exists(b, id) || (exists(a, id) && a[id] != b[id])) return false;
  }
  return true;
}

}  // namespace

DependencyGraph::DependencyGraph(std::span<const TensorId> imported) {
  for (const TensorId tensor : imported) {
    if (tensor < 0 || tensor > kLargestImportedId) {
      fail(ErrorCode::kInvalidArgument, "expected a tensor id from 0 to {}, got {}",
           kLargestImportedId, tensor);
    }
    if (tensor >= tensor_id_limit()) tensors_.resize(tensor + 1);
    tensors_[tensor].emplace();
  }
}

DependencyGraph::DependencyGraph(int tensor_count, std::vector<OperatorPack> operators)
    : tensors_(std::max(tensor_count, 0), Edges{}) {
  operators_.reserve(operators.size());
  for (OperatorPack& pack : operators)
    append_operator(std::move(pack.inputs), std::move(pack.outputs));
  (void)restore_order({});  // Throws if there is no order.
}

TensorId DependencyGraph::add_tensor() {
  tensors_.emplace_back(Edges{});
  return tensor_id_limit() - 1;
}

TensorId DependencyGraph::add_tensor(MergePoint point) {
  const auto bound = merge_points_.find(point);
  return bound != merge_points_.end() ? bound->second : merge_points_[point] = add_tensor();
}

void DependencyGraph::update_merge_point(MergePoint point, TensorId tensor) {
  (void)tensor_edges(tensor);
  if (!merge_points_.contains(point))
    fail(ErrorCode::kInvalidArgument, "there is no merge point {}", point);
  merge_points_[point] = tensor;
}

OperatorId DependencyGraph::append_operator(std::vector<TensorId> inputs,
                                            std::vector<TensorId> outputs) {
  for (const TensorId tensor : inputs) (void)tensor_edges(tensor);
  for (const TensorId tensor : outputs) (void)tensor_edges(tensor);
  const OperatorId op = operator_id_limit();
  for (const TensorId tensor : inputs) tensors_[tensor]->to.push_back(op);
  for (const TensorId tensor : outputs) tensors_[tensor]->from.push_back(op);
  operators_.emplace_back(Edges{std::move(inputs), std::move(outputs)});
  return op;
}

OperatorId DependencyGraph::add_operator(std::vector<TensorId> inputs,
                                         std::vector<TensorId> outputs) {
  refuse_cycle(operator_id_limit(), inputs, outputs);
  return append_operator(std::move(inputs), std::move(outputs));
}

void DependencyGraph::link_input(OperatorId op, TensorId tensor) {
  refuse_cycle(op, std::span(&tensor, 1), outputs(op));
  tensors_[tensor]->to.push_back(op);
  operators_[op]->from.push_back(tensor);
}

void DependencyGraph::link_output(OperatorId op, TensorId tensor) {
  refuse_cycle(op, inputs(op), std::span(&tensor, 1));
  tensors_[tensor]->from.push_back(op);
  operators_[op]->to.push_back(tensor);
}

void DependencyGraph::remove_tensor(TensorId tensor) {
  (void)tensor_edges(tensor);
  remove_node(tensors_, operators_, tensor);
  std::erase_if(merge_points_, [&](const auto& binding) { return binding.second == tensor; });
}

void DependencyGraph::remove_operator(OperatorId op) {
  (void)operator_edges(op);
  remove_node(operators_, tensors_, op);
}

bool DependencyGraph::has_tensor(TensorId tensor) const noexcept {
  return exists(tensors_, tensor);
}
bool DependencyGraph::has_operator(OperatorId op) const noexcept { return exists(operators_, op); }

const DependencyGraph::Edges& DependencyGraph::tensor_edges(TensorId tensor) const {
  if (!has_tensor(tensor)) fail(ErrorCode::kInvalidArgument, "there is no tensor {}", tensor);
  return *tensors_[tensor];
}

const DependencyGraph::Edges& DependencyGraph::operator_edges(OperatorId op) const {
  if (!has_operator(op)) fail(ErrorCode::kInvalidArgument, "there is no operator {}", op);
  return *operators_[op];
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

std::vector<OperatorId> DependencyGraph::predecessors(OperatorId op) const {
  std::vector<OperatorId> found;
  for (const TensorId tensor : inputs(op))
    std::ranges::copy(producers(tensor), std::back_inserter(found));
  return found;
}

std::vector<OperatorId> DependencyGraph::successors(OperatorId op) const {
  std::vector<OperatorId> found;
  for (const TensorId tensor : outputs(op))
    std::ranges::copy(consumers(tensor), std::back_inserter(found));
  return found;
}

bool DependencyGraph::is_source(TensorId tensor) const noexcept {
  return has_tensor(tensor) && tensors_[tensor]->from.empty();
}
bool DependencyGraph::is_sink(TensorId tensor) const noexcept {
  return has_tensor(tensor) && tensors_[tensor]->to.empty();
}

std::vector<TensorId> DependencyGraph::tensors() const {
  return ids_where(tensors_, [](int) { return true; });
}
std::vector<OperatorId> DependencyGraph::operators() const {
  return ids_where(operators_, [](int) { return true; });
}

std::vector<TensorId> DependencyGraph::source_tensors() const {
  return ids_where(tensors_, [&](TensorId tensor) { return is_source(tensor); });
}

std::vector<TensorId> DependencyGraph::sink_tensors() const {
  return ids_where(tensors_, [&](TensorId tensor) { return is_sink(tensor); });
}

std::vector<OperatorId> DependencyGraph::root_operators() const {
  return ids_where(operators_, [&](OperatorId op) {
    return std::ranges::all_of(inputs(op), [&](TensorId tensor) { return is_source(tensor); });
  });
}

std::vector<OperatorId> DependencyGraph::sink_operators() const {
  return ids_where(operators_, [&](OperatorId op) {
    return std::ranges::all_of(outputs(op), [&](TensorId tensor) { return is_sink(tensor); });
  });
}

bool DependencyGraph::operator==(const DependencyGraph& other) const {
  return same_nodes(tensors_, other.tensors_) && same_nodes(operators_, other.operators_) &&
         merge_points_ == other.merge_points_;
}

}  // namespace rondel
