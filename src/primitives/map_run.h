// A run of element-wise kernels as one. In a recurrence each of them has a single short step to do,
// and would spend longer on being called than on that.
#pragma once

#include <vector>

#include "primitives/kernel.h"

namespace rondel::ops {

inline constexpr std::size_t kLongestMapRun = 64;

// The instructions' bases are the scratch, then the kernel's inputs, then its outputs. It takes
// each step through all of them, so it can carry a recurrence through a block.
[[nodiscard]] Kernel map_run(std::vector<kernels::MapInstruction> instructions, int inputs,
                             int outputs, const kernels::Kernels& kernels);

}  // namespace rondel::ops
