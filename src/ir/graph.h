// The one graph type: a model as its file has it, and as it is after lowering.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/dim.h"
#include "rondel/annotation.h"
#include "rondel/dependency_graph.h"

namespace rondel::ir {

using ValueId = TensorId;
using Values = std::vector<ValueId>;
// An optional input or output that was left out.
inline constexpr ValueId kAbsent = -1;

// Written once: it is an input, a constant, or the output of one node.
struct Value {
  TensorType type{};  // Before lowering, known for constants and a Loop's counter only.
  std::optional<Tensor> constant{};
  std::string name{};  // Before lowering only.
  Dims dims{};         // If the shape depends on free lengths. `type` then has its present extents.
};

// What a node does. Immutable, and shared between graphs.
class Operation {
 public:
  virtual ~Operation() = default;
};

struct Node {
  std::string label;  // For messages, such as "node 'encoder/gru_1' (GRU)".
  std::shared_ptr<const Operation> operation;
  Values inputs;
  Values outputs;
  std::shared_ptr<const Annotation> annotation{};  // Null for none. Lowering passes it on.

  template <class Rename>
  void rename_values(const Rename& rename) {
    for (Values* list : {&inputs, &outputs}) {
      for (ValueId& value : *list) value = value == kAbsent ? kAbsent : rename(value);
    }
  }

  // Null if the operation is of another class.
  template <class T>
  [[nodiscard]] const T* as() const noexcept {
    return dynamic_cast<const T*>(operation.get());
  }
};

// Self-contained: a subgraph gets what it needs from outside through its inputs, or as constants.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;  // Producers before consumers.
  Values inputs;
  Values outputs;

  ValueId add_value(SymbolicType type = TensorType{});
  ValueId add_constant(Tensor tensor);
  ValueId add_input(SymbolicType type = TensorType{});

  // This pins any free lengths in the shape. The next three do not.
  [[nodiscard]] const TensorType& type(ValueId value) const {
    for (const Dim& dim : values[value].dims) (void)dim.pin();
    return values[value].type;
  }
  [[nodiscard]] Dims dims(ValueId value) const {
    return values[value].dims.empty() ? Dims(values[value].type.shape) : values[value].dims;
  }
  [[nodiscard]] SymbolicType symbolic_type(ValueId value) const {
    return {values[value].type.dtype, dims(value)};
  }
  [[nodiscard]] SymbolSet symbols(ValueId value) const { return values[value].dims.symbols(); }
  // Null unless the value is a constant.
  [[nodiscard]] const Tensor* constant(ValueId value) const;

  // Its tensors are the values and its operators the nodes, by index.
  [[nodiscard]] DependencyGraph dependencies() const;

  // Puts producers before consumers, moving as little as it can. Throws Error for a cycle.
  void sort();

  // Drops the nodes that no output depends on, and frees the constants that nothing uses.
  void prune();
};

// Which values the nodes read or the graph returns.
[[nodiscard]] std::vector<bool> used_values(const Graph& graph);

}  // namespace rondel::ir
