#pragma once

#include "primitives/primitive.h"
#include "streaming/stream_spec.h"

namespace rondel::runtime {

// For a model exported on whole sequences. If no axes are given, it finds those along which the
// model has a memory. Throws Error if there are none, if they are in doubt, or if it looks ahead.
[[nodiscard]] StreamSpec spec_for_sequences(const ir::Model& model, const TimeAxes& axes,
                                            const ops::Target& target);

}  // namespace rondel::runtime
