// How many steps go into a task, on the CPU or a device.
#pragma once

#include <algorithm>
#include <cmath>

#include "base/integers.h"

namespace rondel::runtime {

// The length, up to `most`, that cuts the steps into equal blocks, as many for each seat.
[[nodiscard]] inline Index even_block(Index steps, Index most, int seats = 1) noexcept {
  return steps == 0 ? 1 : ceil_div(steps, round_up(ceil_div(steps, most), seats));
}

// Short blocks fill a pipeline sooner, and long ones pay a block's fixed cost less often. This is
// the even length B, up to `most`, nearest to the least of steps / B · block_cost + B · fill_cost.
[[nodiscard]] inline Index pipeline_block(Index steps, double block_cost, double fill_cost,
                                          Index most, int seats = 1) noexcept {
  const double best = std::sqrt(static_cast<double>(steps) * block_cost / fill_cost);
  return even_block(steps, std::clamp<Index>(std::lround(best), 1, most), seats);
}

}  // namespace rondel::runtime
