#pragma once

#include <vector>

#include "rondel/dependency_graph.h"

namespace rondel::graph {

// Counts down what each operator waits for while a graph's operators are taken one by one. It
// counts through the tensors, so many producers and consumers of one tensor cost their sum.
class Readiness {
 public:
  explicit Readiness(const DependencyGraph& graph)
      : graph_(graph),
        producers_left_(graph.tensor_id_limit()),
        inputs_left_(graph.operator_id_limit()) {
    for (const TensorId tensor : graph.tensors()) {
      producers_left_[tensor] = graph.producers(tensor).size();
      if (producers_left_[tensor] == 0) continue;
      for (const OperatorId op : graph.consumers(tensor)) ++inputs_left_[op];
    }
  }

  // Calls freed(op) for each operator that was waiting only for this one.
  template <class Freed>
  void take(OperatorId op, const Freed& freed) {
    for (const TensorId tensor : graph_.outputs(op)) {
      if (--producers_left_[tensor] > 0) continue;
      for (const OperatorId consumer : graph_.consumers(tensor)) {
        if (--inputs_left_[consumer] == 0) freed(consumer);
      }
    }
  }

 private:
  const DependencyGraph& graph_;
  std::vector<std::size_t> producers_left_;
  std::vector<std::size_t> inputs_left_;
};

}  // namespace rondel::graph
