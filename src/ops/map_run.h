// A run of element-wise kernels as one. In a recurrence each of them has a single short step to do,
// and would spend longer on being called than on that.
#pragma once

#include <vector>

#include "ops/kernel.h"

namespace rondel::ops {

struct MapOperand {
  enum class Base : std::uint8_t { kInput, kOutput, kScratch };
  Base base = Base::kScratch;
  int index = 0;  // Among the kernel's inputs or outputs.
  Index offset_bytes = 0;
};

struct MapInstruction {
  PlaneMap map;
  std::array<MapOperand, 3>
      operands;  // Two inputs, of which a unary map uses the first; the output.
};

inline constexpr std::size_t kLongestMapRun = 64;

// Takes each step through all the instructions, so it can carry a recurrence through a block.
[[nodiscard]] Kernel map_run(std::vector<MapInstruction> instructions,
                             const kernels::Kernels& kernels);

}  // namespace rondel::ops
