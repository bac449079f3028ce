#pragma once

#include <map>
#include <optional>
#include <vector>

#include "onnx/ops/control/counter_evaluation.h"

namespace rondel::ops {

// The counters of a lowered loop body as formulas in the number of the pass. This reads the usual
// spellings of `for t in range(T)` without trying a pass, so that one plan serves every T.
class CounterFormulas {
 public:
  // In pass i, a value is first + i if it rises, and otherwise first.
  struct Formula {
    Dim first;
    bool rises = false;
  };

  // All must outlive it. `number` is the body's value for the number of the pass.
  CounterFormulas(Builder& outer, Builder& body, const std::map<ValueId, BodyInput>& inputs,
                  ValueId number);

  // Empty if the value has no such formula.
  [[nodiscard]] std::optional<Formula> of(ValueId value) const;
  // The passes that are made, of at most `most`, until `condition` is false after one. Empty if it
  // is anything but counters that are held under fixed bounds, or if a counter would overflow.
  [[nodiscard]] std::optional<Dim> passes(ValueId condition, const Dim& most) const;

 private:
  void derive();

  Builder& body_;
  std::map<ValueId, Formula> counters_;
  // For each condition, the passes after which one of its comparisons is false.
  std::map<ValueId, std::vector<Dim>> ends_;
};

}  // namespace rondel::ops
