// An ONNX Loop in the form that both ways of running one take.
#pragma once

#include <functional>

#include "primitives/builder.h"

namespace rondel::ops {

// Lowers one pass, from its number as an int64 scalar, the states and the invariants. Returns
// whether to go on as a bool scalar, the next states, and for each collected sequence the items
// that this pass adds. It owns what it refers to.
using LowerPass = std::function<Values(Builder&, ValueId, const Values&, const Values&)>;

struct LoopSpec {
  ValueId max_passes = kAbsent;  // An int64 scalar.
  ValueId condition = kAbsent;   // A bool scalar: whether to start.
  Values states{};               // These may be sequences, as may the invariants.
  Values invariants{};
  Index collected = 0;
  LowerPass lower_pass{};
};

// Both return the final states and then the collected sequences.

// As a step net. Throws Error, having changed nothing that matters, unless the number of passes
// follows from counters and every pass has the same shapes.
[[nodiscard]] Values emit_counted_loop(Builder& b, const LoopSpec& spec);
// As a DynamicLoop, between one plan and the next. Only if b.can_ask().
[[nodiscard]] Values emit_dynamic_loop(Builder& b, const LoopSpec& spec);

// A Loop may make that many passes whatever the limit, since its data must be as long.
[[nodiscard]] Index longest_axis(const Builder& b, const LoopSpec& spec);
// Whether that many are no more than those. It pins no length.
[[nodiscard]] bool is_within_longest_axis(const Builder& b, const LoopSpec& spec,
                                          const Dim& passes);
[[noreturn]] void refuse_passes(const Limits& limits);

}  // namespace rondel::ops
