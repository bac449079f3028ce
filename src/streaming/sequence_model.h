#pragma once

#include <optional>
#include "primitives/primitive.h"
#include "streaming/stream_spec.h"

namespace rondel::runtime {

// For a model exported on whole sequences. If no axes are given, it finds those along which the
// model has a memory. Throws Error if there are none, if they are in doubt, or if it looks ahead.
[[nodiscard]] StreamSpec spec_for_sequences(const ir::Model& model, const TimeAxes& axes,
                                            const ops::Target& target);

// The proof again, for other extents of the spec's free axes. Returns a spec with the same states,
// or nothing if the first one serves. Throws Error if the model does not stream at those extents.
[[nodiscard]] std::optional<StreamSpec> spec_for_extents(const ir::Model& model,
                                                         const StreamSpec& first,
                                                         const Shape& extents,
                                                         const ops::Target& target);

// Free axes along which a model with state inputs may take a whole signal in one call.
struct LongCall {
  TimeAxes axes;
  Index stride = 1;        // Chunks must be multiples of it.
  bool is_proved = false;  // Otherwise the model has a longest call, or takes frames of one size.
};

// For state pairs that were inferred. Throws Error, naming the node, if the model looks ahead along
// time, or has a memory that the states do not hold.
[[nodiscard]] std::vector<LongCall> check_states_hold_all_memory(const ir::Model& model,
                                                                 const StatePairs& states,
                                                                 const ops::Target& target);

}  // namespace rondel::runtime
