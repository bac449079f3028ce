#pragma once

#include <functional>
#include <map>
#include <set>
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

// Builds a lowered graph, in which every extent is a Dim. Work on constants and on small tensors of
// lengths is done on the spot, so shape arithmetic never reaches a plan.
class Builder {
 public:
  // For a whole model. known() takes `answers` in turn, and throws ValueNeeded when they run out.
  // An answer that is_lengths() is added to `lengths`, as free ones if `frees_answers`.
  Builder(const Target& target, std::span<const Tensor> answers, Lengths& lengths,
          bool frees_answers = true)
      : target_(target),
        lengths_(&lengths),
        answers_(answers),
        can_ask_(true),
        frees_answers_(frees_answers) {}
  // Where only constants are known.
  explicit Builder(const Target& target) : target_(target) {}
  // Likewise, for a body or a branch. What it spends counts against this builder's limits.
  [[nodiscard]] Builder inner() const;

  [[nodiscard]] const Target& target() const noexcept { return target_; }
  [[nodiscard]] ir::Graph& graph() noexcept { return graph_; }
  // Null where only constants are known.
  [[nodiscard]] Lengths* lengths() const noexcept { return lengths_; }
  [[nodiscard]] bool can_ask() const noexcept { return can_ask_; }

  // These two pin any free lengths in the shape, and the others do not.
  [[nodiscard]] TensorType type(ValueId value) const { return graph_.type(value); }
  [[nodiscard]] Shape shape(ValueId value) const { return graph_.type(value).shape; }
  [[nodiscard]] SymbolicType symbolic_type(ValueId value) const {
    return graph_.symbolic_type(value);
  }
  [[nodiscard]] Dims dims(ValueId value) const { return graph_.dims(value); }
  [[nodiscard]] Index rank(ValueId value) const { return graph_.values[value].type.rank(); }
  [[nodiscard]] DType dtype(ValueId value) const { return graph_.values[value].type.dtype; }
  [[nodiscard]] std::optional<Tensor> constant_of(ValueId value) const;
  // The element of a float32 constant that has just one.
  [[nodiscard]] std::optional<float> scalar_of(ValueId value) const;
  // The elements of a small tensor of whole numbers, if it is a constant or holds lengths.
  [[nodiscard]] std::optional<Dims> elements_of(ValueId value) const;
  [[nodiscard]] bool holds_lengths(ValueId value) const { return elements_.contains(value); }
  // The whole number that all its elements are, if that is known.
  [[nodiscard]] std::optional<Dim> fill_of(ValueId value) const;
  void set_fill(ValueId value, const Dim& fill) { fills_.emplace(value, fill); }
  // Whether it follows from constants and lengths alone, so that known() needs no run.
  [[nodiscard]] bool is_known(ValueId value) const {
    return graph_.constant(value) != nullptr || from_lengths_.contains(value);
  }
  // The elements. This pins the lengths that they depend on.
  [[nodiscard]] Tensor known(ValueId value);
  // Those of int32 or int64, with as few lengths pinned as can be.
  [[nodiscard]] Dims known_dims(ValueId value);
  // The next answer, or else throws `needed`. Only if can_ask().
  [[nodiscard]] ValueId ask(ValueNeeded needed);
  // Whether a node with float inputs lies upstream, which makes the value dear to ask for.
  [[nodiscard]] bool depends_on_floats(ValueId value) const;

  ValueId constant(Tensor tensor) { return graph_.add_constant(std::move(tensor)); }
  ValueId scalar(float value) { return constant(Tensor::copy_of<float>({}, {value})); }
  // A tensor of whole numbers, of a type that holds them.
  ValueId tensor_of(DType dtype, const Shape& shape, Dims elements);
  ValueId integers(const Dims& values) {
    return tensor_of(DType::kInt64, {std::ssize(values)}, values);
  }

  ValueId integer(const Dim& value) { return tensor_of(DType::kInt64, {}, {value}); }
  // A value of the enclosing graph as one of this body. Constants and lengths are copied. Anything
  // else becomes an input, and is added to `sources`.
  ValueId bring_in(Builder& outer, ValueId value, Values& sources);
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

  Values emit(std::shared_ptr<const ir::Operation> operation, Values inputs, SymbolicTypes outputs);
  template <class P>
  ValueId emit(P primitive, Values inputs, SymbolicType output) {
    return emit(std::make_shared<const P>(std::move(primitive)), std::move(inputs),
                SymbolicTypes{std::move(output)})[0];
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
  bool fold_lengths(const ir::Node& node);
  void compute(const ir::Node& node);
  void compute_from_lengths(ValueId value);
  [[nodiscard]] ValueId answer_to(ValueId value);

  const Target& target_;
  ir::Graph graph_;
  Lengths* lengths_ = nullptr;
  std::span<const Tensor> answers_;
  std::map<ValueId, ValueId> answered_;
  std::map<ValueId, Dims> elements_;
  std::map<ValueId, Dim> fills_;
  std::set<ValueId> from_lengths_;
  std::map<ValueId, std::pair<Builder*, ValueId>> known_outside_;
  std::map<ValueId, Sequence> sequences_;
  std::shared_ptr<Spending> spent_ = std::make_shared<Spending>();
  std::vector<bool> depends_on_floats_;
  bool can_ask_ = false;
  bool frees_answers_ = false;
};

// Whether a tensor is small and of integers, so that its elements can be symbols.
[[nodiscard]] bool is_lengths(const TensorType& type) noexcept;
// The elements of a tensor of int32 or int64.
[[nodiscard]] Shape integers_in(const Tensor& tensor);

}  // namespace rondel::ops
