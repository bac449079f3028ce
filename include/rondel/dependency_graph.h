#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rondel/error.h"

namespace rondel {

using TensorId = int;
using OperatorId = int;
// A tensor's id in some outer graph. Parts that ask for the same one get the same tensor.
using MergePoint = int;

struct OperatorPack {
  OperatorId op = 0;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;

  bool operator==(const OperatorPack&) const = default;
};

class CycleError : public Error {
 public:
  explicit CycleError(OperatorId op)
      : Error(ErrorCode::kInvalidArgument,
              "operator " + std::to_string(op) + " would be on a cycle"),
        op_(op) {}

  [[nodiscard]] OperatorId op() const noexcept { return op_; }

 private:
  OperatorId op_;
};

// Who produces and consumes what: a bipartite graph of tensors and operators that never has a
// cycle. Each kind counts its ids from 0 and reuses none. A tensor may have several producers, and
// an operator may list a tensor twice. A call throws Error for an id that does not exist, or
// CycleError for an edge that would close a cycle, and then leaves the graph as it was. Queries
// take linear time at most. Like a container, it may be read by many threads or changed by one.
class DependencyGraph {
 public:
  static constexpr TensorId kLargestImportedId = (1 << 22) - 1;

  DependencyGraph() = default;
  // Starts with tensors that already have ids. New ones are numbered from above the largest.
  explicit DependencyGraph(std::span<const TensorId> imported);
  // Tensors 0 to tensor_count - 1, and operators numbered by position, whatever their `op`. One
  // check for cycles serves them all.
  DependencyGraph(int tensor_count, std::vector<OperatorPack> operators);

  TensorId add_tensor();
  // The tensor bound to `point`, which is added if there is none.
  TensorId add_tensor(MergePoint point);
  // Binds a point that is already in use to another tensor.
  void update_merge_point(MergePoint point, TensorId tensor);
  [[nodiscard]] const std::map<MergePoint, TensorId>& merge_points() const noexcept {
    return merge_points_;
  }

  // Searches for a cycle only if an input has a producer and an output has a consumer.
  OperatorId add_operator(std::vector<TensorId> inputs, std::vector<TensorId> outputs);
  void link_input(OperatorId op, TensorId tensor);
  void link_output(OperatorId op, TensorId tensor);
  // Each takes the node's edges with it, and a tensor its merge points. Neighbours stay.
  void remove_tensor(TensorId tensor);
  void remove_operator(OperatorId op);

  [[nodiscard]] bool has_tensor(TensorId tensor) const noexcept;
  [[nodiscard]] bool has_operator(OperatorId op) const noexcept;
  // Lists over the whole graph are in ascending order.
  [[nodiscard]] std::vector<TensorId> tensors() const;
  [[nodiscard]] std::vector<OperatorId> operators() const;
  // One more than the largest id ever given, for tables indexed by id.
  [[nodiscard]] int tensor_id_limit() const noexcept { return static_cast<int>(tensors_.size()); }
  [[nodiscard]] int operator_id_limit() const noexcept {
    return static_cast<int>(operators_.size());
  }

  // In the order in which they were added, with an entry for each edge. Valid until the next
  // change.
  [[nodiscard]] std::span<const TensorId> inputs(OperatorId op) const;
  [[nodiscard]] std::span<const TensorId> outputs(OperatorId op) const;
  [[nodiscard]] std::span<const OperatorId> producers(TensorId tensor) const;
  [[nodiscard]] std::span<const OperatorId> consumers(TensorId tensor) const;
  // An entry for each connecting tensor, so there may be repeats.
  [[nodiscard]] std::vector<OperatorId> predecessors(OperatorId op) const;
  [[nodiscard]] std::vector<OperatorId> successors(OperatorId op) const;

  // A source has no producer and a sink no consumer. Both are false for an unknown id.
  [[nodiscard]] bool is_source(TensorId tensor) const noexcept;
  [[nodiscard]] bool is_sink(TensorId tensor) const noexcept;
  [[nodiscard]] std::vector<TensorId> source_tensors() const;
  [[nodiscard]] std::vector<TensorId> sink_tensors() const;
  [[nodiscard]] std::vector<OperatorId> root_operators() const;
  [[nodiscard]] std::vector<OperatorId> sink_operators() const;

  // True from an operator to itself.
  [[nodiscard]] bool path_from_operator(OperatorId from, OperatorId to) const;
  [[nodiscard]] bool path_from_tensor(TensorId from, OperatorId to) const;
  // Indexed by operator id: whether a path leads from it to one of `tensors`.
  [[nodiscard]] std::vector<bool> operators_feeding(std::span<const TensorId> tensors) const;

  // The first to be ready comes first, starting from the roots in order of id.
  [[nodiscard]] std::vector<OperatorPack> topological_order() const;
  // All the operators in a valid order. Each producer that `listed` has too late, or lacks, moves
  // to just before its first consumer, and other unlisted ones go last. A valid order stays as it
  // is.
  [[nodiscard]] std::vector<OperatorId> restore_order(std::span<const OperatorId> listed) const;

  // The same ids, edges in the same order, and the same merge points. This is not isomorphism.
  [[nodiscard]] bool operator==(const DependencyGraph& other) const;

 private:
  struct Edges {
    std::vector<int> from;
    std::vector<int> to;

    bool operator==(const Edges&) const = default;
  };
  using Nodes = std::vector<std::optional<Edges>>;

  [[nodiscard]] const Edges& tensor_edges(TensorId tensor) const;
  [[nodiscard]] const Edges& operator_edges(OperatorId op) const;
  OperatorId append_operator(std::vector<TensorId> inputs, std::vector<TensorId> outputs);
  void refuse_cycle(OperatorId op, std::span<const TensorId> inputs,
                    std::span<const TensorId> outputs) const;

  Nodes tensors_;
  Nodes operators_;
  std::map<MergePoint, TensorId> merge_points_;
};

}  // namespace rondel
