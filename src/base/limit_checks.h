// Holding a model to its Limits. Each check throws Error, naming the field to raise.
#pragma once

#include <string_view>

#include "base/integers.h"
#include "rondel/limits.h"
#include "rondel/tensor_info.h"

namespace rondel {

// The most that max_nesting may be, since nesting is followed by recursion.
inline constexpr int kNestingCeiling = 256;

// With the machine's memory filled in. The other functions take limits that have been through this.
[[nodiscard]] Limits checked_limits(Limits limits);

// Also refuses a negative extent.
void check_tensor(const Limits& limits, const TensorType& type);
// `what` is the subject of "take", such as "the weights".
void check_memory(const Limits& limits, Index bytes, std::string_view what);
void check_nodes(const Limits& limits, Index nodes);
void check_nesting(const Limits& limits, Index depth);

}  // namespace rondel
