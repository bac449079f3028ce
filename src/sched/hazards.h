#pragma once

#include <vector>

#include "sched/descriptor.h"
#include "sched/net_spec.h"

namespace rondel::sched {

// Descriptors whose edges order every read after write, write after read and write after write,
// within a step and across steps. Any run that respects them computes what list order computes.
// Reuse of a ring needs no edge: the executor's window of steps in flight orders it.
// Throws Error if an access names no buffer or has an empty window.
[[nodiscard]] std::vector<RNNNetOperator> analyse_hazards(const NetSpec& net);

}  // namespace rondel::sched
