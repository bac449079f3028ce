// Dividing a kernel's work as an annotation asks.
#pragma once

#include <span>

#include "base/function_ref.h"
#include "primitives/builder.h"
#include "rondel/annotation.h"

namespace rondel::ops {

struct Division {
  Scheme scheme = Scheme::kNone;
  int count = 1;
  Index axis = 0;
  Index selector_size = 0;  // Of the keys or lengths, which are then the kernel's last input.

  // Calls f with each run of the `extent` rows that belongs to `part`. Not for kShardByNumber.
  void for_each_run(Index extent, std::span<const Index> selector, int part,
                    FunctionRef<void(Range)> f) const;

  // The same, with the selector that a call has at `step`. `input` is the kernel's last.
  void for_each_run(Index extent, const Call& call, int input, Index step, int part,
                    FunctionRef<void(Range)> f) const {
    for_each_run(extent, {call.in<Index>(input, step), static_cast<std::size_t>(selector_size)},
                 part, f);
  }
  [[nodiscard]] bool varies_by_step(const Call& call, int input) const noexcept {
    return selector_size > 0 && call.inputs[input].step_bytes != 0;
  }
};

// What the node being lowered asks of a kernel whose first input is [..., depth]. Adds the keys or
// lengths to `inputs`. Throws Error, saying why, if the annotation does not fit that input.
[[nodiscard]] Division division_for(Builder& b, Values& inputs);

}  // namespace rondel::ops
