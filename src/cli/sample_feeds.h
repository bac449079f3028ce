#pragma once

#include <cstdint>
#include <vector>

#include "rondel/session.h"

namespace rondel::cli {

// Feeds that the model may accept, likeliest first. In each input that is no state, one free
// dimension is taken for time and another for the batch. Floats are seeded noise, and the rest
// zeros.
[[nodiscard]] std::vector<NamedTensors> sample_feeds(const Model& model, std::int64_t steps,
                                                     std::int64_t batch = 1);

struct Sample {
  NamedTensors feeds;
  bool has_steps = false;  // Whether the model has a free dimension for each.
  bool has_batch = false;
};

// The first of those that the session can run. Throws Error, with the first refusal, if there is
// none.
[[nodiscard]] Sample sample_inputs(const Model& model, const Session& session, std::int64_t steps,
                                   std::int64_t batch);

}  // namespace rondel::cli
