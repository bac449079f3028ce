#pragma once

#include "primitives/primitive.h"
#include "streaming/stream_spec.h"

namespace rondel::runtime {

// For a model exported on whole sequences. If no axes are given, it finds those along which the
// model has a memory. Throws Error if there are none, if they are in doubt, or if it looks ahead.
[[nodiscard]] StreamSpec spec_for_sequences(const ir::Model& model, const TimeAxes& axes,
                                            const ops::Target& target);

// For state pairs that were inferred. Throws Error, naming the node, if pushes would not give what
// one long call gives: the model looks ahead along time, or has a memory that the states do not
// hold.
void check_states_hold_all_memory(const ir::Model& model, const StatePairs& states,
                                  const ops::Target& target);

}  // namespace rondel::runtime
