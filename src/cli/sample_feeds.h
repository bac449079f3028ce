#pragma once

#include <cstdint>
#include <vector>

#include "rondel/model.h"

namespace rondel::cli {

// Zero-filled feeds that the model may accept, likeliest first. In each input that is no state, one
// free dimension is taken for time, and the others are 1.
[[nodiscard]] std::vector<NamedTensors> sample_feeds(const Model& model, std::int64_t steps);

}  // namespace rondel::cli
