// What a gradient rule works with. Rules emit primitives into the graph that they differentiate.
#pragma once

#include <map>

#include "primitives/movement.h"

namespace rondel::ops {

[[nodiscard]] inline bool is_float(DType dtype) noexcept { return kind_of(dtype) == 'f'; }

// The gradients of a graph's values, each as the terms that have reached it so far. That order
// fixes their sum's. A gradient has its value's type, but is float32 for float16.
class Adjoints {
 public:
  explicit Adjoints(Builder& b) : b_(b) {}

  [[nodiscard]] TensorType type(ValueId value) const;
  [[nodiscard]] bool has(ValueId value) const {
    return terms_.contains(value) || pieces_.contains(value);
  }

  // A term of another shape has the value's size, or is summed over the axes that broadcast it.
  void add(ValueId value, ValueId term);
  // The gradient of what these moves took from the value. They must not overlap where they end.
  void add_moved(ValueId value, ValueId gradient, const std::vector<Move>& moves);

  [[nodiscard]] Values terms(ValueId value);
  // Zeros if there are no terms.
  [[nodiscard]] ValueId total(ValueId value);
  [[nodiscard]] ValueId sum(std::span<const ValueId> terms);

 private:
  // All slices of one value make one term, so that n of them do not cost n times its size.
  struct Pieces {
    Values gradients;
    std::vector<Move> moves;
  };

  Builder& b_;
  std::map<ValueId, Values> terms_;
  std::map<ValueId, Pieces> pieces_;
};

// One node while it is being differentiated.
class Backward {
 public:
  // `active` marks the values whose gradients may be wanted.
  Backward(Builder& builder, Adjoints& adjoints, const std::vector<bool>& active, std::size_t node)
      : b(builder),
        adjoints_(adjoints),
        active_(active),
        index_(node),
        node_(b.graph().nodes[node]) {}

  [[nodiscard]] const ir::Node& node() const noexcept { return node_; }
  [[nodiscard]] Signature signature() const { return {b.graph(), node_}; }
  [[nodiscard]] int inputs() const noexcept { return static_cast<int>(node_.inputs.size()); }
  [[nodiscard]] int outputs() const noexcept { return static_cast<int>(node_.outputs.size()); }
  [[nodiscard]] ValueId in(int input = 0) const { return node_.inputs[input]; }
  [[nodiscard]] ValueId out(int output = 0) const { return node_.outputs[output]; }

  // A rule is called only if some input is wanted and some output has a gradient.
  [[nodiscard]] bool wants(int input) const { return active_[in(input)]; }
  [[nodiscard]] bool has_gradient(int output) const { return adjoints_.has(out(output)); }
  [[nodiscard]] ValueId gradient(int output = 0) { return adjoints_.total(out(output)); }
  // The same as one or two terms. In a step net, one that comes from the next step is the first.
  [[nodiscard]] Values gradient_in_parts(int output);

  // See Adjoints. Neither does anything for an input that is not wanted.
  void give(int input, ValueId term);
  void give_moved(int input, ValueId gradient, const std::vector<Move>& moves);

  // Gives the node another operation, which leaves more outputs for the gradient. Returns those.
  Values extend(std::shared_ptr<const ir::Operation> operation,
                const std::vector<TensorType>& more);

  Builder& b;

 private:
  Adjoints& adjoints_;
  const std::vector<bool>& active_;
  std::size_t index_;
  ir::Node node_;  // A copy, since emitting moves the graph's.
};

}  // namespace rondel::ops
