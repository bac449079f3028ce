#pragma once

#include <cstdint>

#include "rondel/session.h"

namespace rondel::cli {

struct Sample {
  NamedTensors feeds;
  bool has_steps = false;  // Whether the model has a free dimension for each.
  bool has_batch = false;
};

// Feeds that the session can run. In each input that is no state, one free dimension is taken for
// time and another for the batch. Floats are seeded noise, and the rest zeros. Throws Error, with
// the first refusal, if no such guess fits.
[[nodiscard]] Sample sample_inputs(const Model& model, const Session& session, std::int64_t steps,
                                   std::int64_t batch);

}  // namespace rondel::cli
