#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>

#include "ir/graph.h"
#include "primitives/primitive.h"

namespace rondel::ops {

using ir::kAbsent;
using ir::ValueId;
using ir::Values;

class DynamicLoop;

// Thrown when lowering cannot go on without something that only a run can give. The caller finds
// that answer and lowers again.
struct ValueNeeded {
  // The answer is the elements of the only one, such as a condition or a shape.
  Values values;
  // Or these are its inputs, and the answer is describe() of its results.
  std::shared_ptr<const DynamicLoop> loop{};
};

// An ONNX sequence, which exists only while lowering: a plan has just the tensors that it is made
// of.
struct Sequence {
  Values runs{};  // Each is [count, ...]: that many items of one shape.
  // In the body of a Loop that only appends to it, the items from before this pass are not at hand.
  // These are their number and, if it is wanted and there is one, the last of them.
  ValueId earlier_count = kAbsent;
  ValueId earlier_last = kAbsent;
  bool is_nothing = false;  // It stands for an optional value that is empty.
};

// Builds a lowered graph, in which every shape is known. Work on constants is done on the spot, so
// shape arithmetic never reaches a plan.
class Builder {
 public:
  // For a whole model. known() takes `answers` in turn, and throws ValueNeeded when they run out.
  Builder(const Target& target, std::span<const Tensor> answers)
      : target_(target), answers_(answers), can_ask_(true) {}
  // Where only constants are known.
  explicit Builder(const Target& target) : target_(target) {}
  // Likewise, for a body or a branch. What it spends counts against this builder's limits.
  [[nodiscard]] Builder inner() const;

  [[nodiscard]] const Target& target() const noexcept { return target_; }
  [[nodiscard]] ir::Graph& graph() noexcept { return graph_; }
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
  // The next answer, or else throws `needed`. Only if can_ask().
  [[nodiscard]] Tensor ask(ValueNeeded needed);
  // Whether a node with float inputs lies upstream, which makes the value dear to ask for.
  [[nodiscard]] bool depends_on_floats(ValueId value) const;

  ValueId constant(Tensor tensor) { return graph_.add_constant(std::move(tensor)); }
  ValueId scalar(float value) { return constant(Tensor::copy_of<float>({}, {value})); }
  ValueId integers(const Shape& values) {
    return constant(Tensor::copy_of({std::ssize(values)}, values));
  }

  ValueId integer(Index value) { return constant(Tensor::copy_of<Index>({}, {value})); }
  ValueId boolean(bool value) {
    return constant(Tensor::copy_bytes(DType::kBool, {}, std::as_bytes(std::span(&value, 1))));
  }
  ValueId sequence(Sequence contents);
  // Null for a tensor.
  [[nodiscard]] const Sequence* sequence_of(ValueId value) const;

  // Throws Error if the type is over a limit. emit() does this for its outputs.
  void check(const TensorType& type) const { check_tensor(target_.limits, type); }
  // Unset elements for a constant, which count against the limits.
  [[nodiscard]] Tensor allocate(const TensorType& type);

  Values emit(std::shared_ptr<const ir::Operation> operation, Values inputs,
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

  // Where a Loop's body is being lowered: answers known() for what is not a constant.
  std::function<Tensor(ValueId)> predict;

  struct Spending {
    Index nodes = 0;
    Index constant_bytes = 0;
    Index loop_passes = 1;  // Those that count against the limit, of the Loop with the most.
  };
  [[nodiscard]] Spending& spent() noexcept { return *spent_; }

 private:
  bool fold(const ir::Node& node);

  const Target& target_;
  ir::Graph graph_;
  std::span<const Tensor> answers_;
  std::map<ValueId, Tensor> answered_;
  std::map<ValueId, Sequence> sequences_;
  std::shared_ptr<Spending> spent_ = std::make_shared<Spending>();
  std::vector<bool> depends_on_floats_;
  bool can_ask_ = false;
};

}  // namespace rondel::ops
