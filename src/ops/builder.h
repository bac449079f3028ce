#pragma once

#include <map>
#include <span>
#include <string>

#include "graph/graph.h"
#include "ops/primitive.h"

namespace rondel::ops {

using graph::kAbsent;
using graph::ValueId;
using graph::Values;

// Thrown when lowering cannot go on without the elements of a value, such as a condition or a
// shape, that only a run can give. The caller computes it and lowers again, with it as an answer.
struct ValueNeeded {
  ValueId value;
};

// Builds a lowered graph, in which every shape is known. Work on constants is done on the spot, so
// shape arithmetic never reaches a plan.
class Builder {
 public:
  // For a whole model. known() takes `answers` in turn, and throws ValueNeeded when they run out.
  Builder(const Target& target, std::span<const Tensor> answers)
      : target_(target), answers_(answers), can_ask_(true) {}
  // For a body or a branch, where only constants are known.
  explicit Builder(const Target& target) : target_(target) {}

  [[nodiscard]] const Target& target() const noexcept { return target_; }
  [[nodiscard]] graph::Graph& graph() noexcept { return graph_; }
  [[nodiscard]] bool can_ask() const noexcept { return can_ask_; }

  // By value, since adding to the graph moves what it holds.
  [[nodiscard]] TensorType type(ValueId value) const { return graph_.type(value); }
  [[nodiscard]] Shape shape(ValueId value) const { return graph_.type(value).shape; }
  [[nodiscard]] Index rank(ValueId value) const { return graph_.type(value).rank(); }
  [[nodiscard]] DType dtype(ValueId value) const { return graph_.type(value).dtype; }
  [[nodiscard]] std::optional<Tensor> constant_of(ValueId value) const;
  // The element of a float32 constant that has just one.
  [[nodiscard]] std::optional<float> scalar_of(ValueId value) const;
  [[nodiscard]] Tensor known(ValueId value);
  // Whether a node with float inputs lies upstream, which makes the value dear to ask for.
  [[nodiscard]] bool depends_on_floats(ValueId value) const;

  ValueId constant(Tensor tensor) { return graph_.add_constant(std::move(tensor)); }
  ValueId scalar(float value) { return constant(Tensor::copy_of<float>({}, {value})); }
  ValueId integers(const Shape& values) {
    return constant(Tensor::copy_of({std::ssize(values)}, values));
  }

  Values emit(std::shared_ptr<const graph::Operation> operation, Values inputs,
              const std::vector<TensorType>& outputs);
  template <class P>
  ValueId emit(P primitive, Values inputs, TensorType output) {
    return emit(std::make_shared<const P>(std::move(primitive)), std::move(inputs),
                std::vector{std::move(output)})[0];
  }

  // The node being lowered, which those emitted from now on take after.
  struct Origin {
    std::string label;
    std::shared_ptr<const Annotation> annotation;
    ValueId selector = kAbsent;  // The annotation's key or length.
    ValueId mask = kAbsent;      // In a ragged recurrence, which rows of the batch are live.
  } origin;

 private:
  bool fold(const graph::Node& node);

  const Target& target_;
  graph::Graph graph_;
  std::span<const Tensor> answers_;
  std::map<ValueId, Tensor> answered_;
  std::vector<bool> depends_on_floats_;
  bool can_ask_ = false;
};

}  // namespace rondel::ops
