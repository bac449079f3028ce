// Following time through a model that was exported on whole sequences.
#pragma once

#include <array>

#include "primitives/primitive.h"
#include "streaming/stream_spec.h"

namespace rondel::runtime {

// The shapes that the model is tried with.
struct TimeSamples {
  std::array<Index, 2> lengths;
  Index other_free_extents;
};

struct TimeTrace {
  StreamSpec spec;
  bool is_recurrent = false;  // Some of its state is a recurrence's.
};

// Rewrites the model so that it takes a chunk along those axes of its inputs, and its state. Throws
// NotStreamable if that cannot be done, and Error if the model does not take the samples.
[[nodiscard]] TimeTrace trace_time(const ir::Model& model, const TimeAxes& axes,
                                   const TimeSamples& samples, const ops::Target& target);

}  // namespace rondel::runtime
