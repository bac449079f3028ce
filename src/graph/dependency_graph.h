#pragma once

#include <span>
#include <vector>

namespace rondel::graph {

using TensorId = int;
using OperatorId = int;

// Who produces and consumes what: a bipartite graph of tensors and operators, with no other data.
// Each kind counts its ids from 0. A tensor may have several producers, and an operator may list a
// tensor twice. Every call throws Error for an id that does not exist.
class DependencyGraph {
 public:
  TensorId add_tensor();
  OperatorId add_operator(std::vector<TensorId> inputs, std::vector<TensorId> outputs);

  [[nodiscard]] int tensor_count() const noexcept { return static_cast<int>(tensors_.size()); }
  [[nodiscard]] int operator_count() const noexcept { return static_cast<int>(operators_.size()); }

  // In the order in which they were added, with one entry for each use.
  [[nodiscard]] std::span<const TensorId> inputs(OperatorId op) const;
  [[nodiscard]] std::span<const TensorId> outputs(OperatorId op) const;
  [[nodiscard]] std::span<const OperatorId> producers(TensorId tensor) const;
  [[nodiscard]] std::span<const OperatorId> consumers(TensorId tensor) const;

  // Producers before consumers, and otherwise by id, so an order that is already valid is kept.
  // Operators on or after a cycle are left out.
  [[nodiscard]] std::vector<OperatorId> topological_order() const;

  // For each operator, whether a path leads from it to one of `tensors`.
  [[nodiscard]] std::vector<bool> operators_feeding(std::span<const TensorId> tensors) const;

 private:
  struct Edges {
    std::vector<int> from;
    std::vector<int> to;
  };

  [[nodiscard]] const Edges& tensor_edges(TensorId tensor) const;
  [[nodiscard]] const Edges& operator_edges(OperatorId op) const;

  std::vector<Edges> tensors_;
  std::vector<Edges> operators_;
};

}  // namespace rondel::graph
