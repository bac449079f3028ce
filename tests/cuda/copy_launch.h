#pragma once

#include "cuda/launch.h"

namespace rondel::cuda {

// A kernel that copies `count` floats.
inline Launch copy_launch(std::byte* to, std::byte* from, int count) {
  const int bytes = count * int{sizeof(float)};
  return {.op_count = 1,
          .operand_count = 2,
          .ops = {{.items = static_cast<int>(ceil_div(count, kWarpLanes)), .map = {count, 0, 2}}},
          .operands = {{from, 0, bytes}, {to, 0, bytes, true}},
          .terms = {{Term::Kind::kLoad}, {Term::Kind::kStore}}};
}

}  // namespace rondel::cuda
