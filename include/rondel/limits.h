#pragma once

#include <cstdint>

namespace rondel {

// What a model may ask for. One that asks for more is refused with ErrorCode::kLimitExceeded and
// the name of the field, before the memory is taken or the work is done.
struct Limits {
  // Subgraphs within subgraphs, and likewise calls of functions. At most 256.
  std::int64_t max_nesting = 32;
  // In the model with its functions expanded, and in one plan.
  std::int64_t max_nodes = 1'000'000;
  // At most kMaxRank.
  std::int64_t max_rank = 16;
  // At most kMaxTensorBytes.
  std::int64_t max_tensor_bytes = std::int64_t{1} << 36;
  // Each of: the weights, the constants computed from them, and one run's outputs with its working
  // memory. 0 stands for the machine's memory.
  std::int64_t max_memory_bytes = 0;
  // Of one Loop with those inside it. A Loop may always make as many passes as the longest axis of
  // a tensor that it reads.
  std::int64_t max_loop_passes = 1'000'000;
};

}  // namespace rondel
