// Following time through a model, to prove that chunks can give what one long call gives.
#pragma once

#include <optional>
#include <string>

#include "primitives/primitive.h"
#include "streaming/stream_spec.h"
#include "streaming/time_rules.h"

namespace rondel::runtime {

struct TimeTrace {
  // The model rewritten to take a chunk along the axes, and its state. Unusable after a refusal.
  StreamSpec spec;
  std::optional<NotStreamable> refusal{};  // The first.
  bool is_recurrent = false;               // Some of its state is a recurrence's.

  // For a model with state inputs: whether one starts a recurrence along these axes, or comes in
  // front of the signal. And the first nodes that have a memory which no state input holds.
  bool has_exposed_recurrence = false;
  bool has_exposed_context = false;
  std::string hidden_memory{};
  std::string hidden_recurrence{};
  Index stride = 1;  // A chunk that is a multiple of this leaves no window half filled.
};

// With no axes, time is taken to be the one step of any forward layer that has just one. The
// other free axes take `extents` in turn, and then its last again. Throws Error if the model takes
// no such long call.
[[nodiscard]] TimeTrace trace_time(const ir::Model& model, const TimeAxes& axes,
                                   const Shape& extents, const StatePairs& states,
                                   const ops::Target& target);

}  // namespace rondel::runtime
