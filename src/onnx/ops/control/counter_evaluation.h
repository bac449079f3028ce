#pragma once

#include <map>
#include <optional>

#include "primitives/builder.h"

namespace rondel::ops {

// Where an input of a lowered loop body comes from.
struct BodyInput {
  ValueId outside = kAbsent;  // Its value, or its first.
  ValueId next = kAbsent;     // For a state: the body's value that it has in the next pass.
};

// Runs, while planning, the part of a loop body that only counts: what is small, and follows from
// the pass's number, from constants and from states of the same kind. That tells how many passes
// there will be, which row each reads, and whether their shapes agree, however the file spells it.
class CounterEvaluator {
 public:
  // All must outlive it. `number` is the body's value for the number of the pass.
  CounterEvaluator(Builder& outer, Builder& body, const std::map<ValueId, BodyInput>& inputs,
                   ValueId number);

  // Adds the value and all that it depends on. Returns false, having added nothing, if it is not of
  // that kind. With `may_ask`, it may also depend on single integers that the plan then depends on.
  bool include(ValueId value, bool may_ask);
  [[nodiscard]] bool includes(ValueId value) const { return tensors_.contains(value); }

  // Computes the values of the next pass. Throws Error if a kernel does.
  void run_pass();
  // Gives the states their next values.
  void advance();
  // Its elements change in place. The value must be included.
  [[nodiscard]] const Tensor& operator[](ValueId value) const { return tensors_.at(value); }

 private:
  struct Step {
    Kernel kernel;
    std::vector<Operand> inputs{};
    std::vector<Operand> outputs{};
    std::shared_ptr<std::byte> scratch{};
  };
  struct Link {
    Tensor state;
    Tensor next;
    Tensor held;  // States may swap their values.
  };

  [[nodiscard]] const ir::Node& producer_of(ValueId value) const;
  [[nodiscard]] std::optional<Values> sources_of(ValueId value, bool may_ask) const;
  void add_step(const ir::Node& node);

  Builder& outer_;
  Builder& body_;
  const std::map<ValueId, BodyInput>& inputs_;
  std::map<ValueId, Tensor> tensors_;
  std::map<const ir::Node*, Step> steps_;  // In the graph's order.
  std::vector<Link> links_;
  Index* number_;
};

}  // namespace rondel::ops
