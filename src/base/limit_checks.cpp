#include "base/limit_checks.h"

#include <unistd.h>

#include <algorithm>

#include "base/fail.h"

namespace rondel {

Limits checked_limits(Limits limits) {
  constexpr Index kLargest = Index{1} << 60;  // Safe to add up.
  const auto expect = [](const char* name, Index value, Index least, Index most) {
    if (value < least || value > most)
      fail(ErrorCode::kInvalidArgument, "expected {} from {} to {}, got {}", name, least, most,
           value);
  };
  expect("max_nesting", limits.max_nesting, 0, kNestingCeiling);
  expect("max_nodes", limits.max_nodes, 1, 1 << 28);
  expect("max_rank", limits.max_rank, 1, kMaxRank);
  expect("max_tensor_bytes", limits.max_tensor_bytes, 1, kMaxTensorBytes);
  expect("max_memory_bytes", limits.max_memory_bytes, 0, kLargest);
  expect("max_loop_passes", limits.max_loop_passes, 1, kLargest);
  if (limits.max_memory_bytes == 0)
    limits.max_memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return limits;
}

void check_tensor(const Limits& limits, const TensorType& type) {
  if (type.rank() > limits.max_rank) {
    fail(ErrorCode::kLimitExceeded, "a tensor has {} dimensions; the limit is {} (max_rank)",
         type.rank(), limits.max_rank);
  }
  // Zeros count as ones, since the other extents of an empty tensor can still size a loop.
  Index bytes = type.element_bytes();
  for (const Index extent : type.shape) {
    if (extent < 0)
      fail(ErrorCode::kInvalidInput, "shape {} has a negative dimension", to_string(type.shape));
    if (__builtin_mul_overflow(bytes, std::max<Index>(extent, 1), &bytes) ||
        bytes > limits.max_tensor_bytes) {
      fail(ErrorCode::kLimitExceeded,
           "a tensor of {} is over the limit of {} bytes (max_tensor_bytes)", to_string(type),
           limits.max_tensor_bytes);
    }
  }
}

void check_memory(const Limits& limits, Index bytes, std::string_view what) {
  if (bytes > limits.max_memory_bytes) {
    fail(ErrorCode::kLimitExceeded, "{} take {} bytes, over the limit of {} (max_memory_bytes)",
         what, bytes, limits.max_memory_bytes);
  }
}

void check_nodes(const Limits& limits, Index nodes) {
  if (nodes > limits.max_nodes) {
    fail(ErrorCode::kLimitExceeded, "the nodes are over the limit of {} (max_nodes)",
         limits.max_nodes);
  }
}

void check_nesting(const Limits& limits, Index depth) {
  if (depth > limits.max_nesting) {
    fail(ErrorCode::kLimitExceeded,
         "graphs or functions are nested over the limit of {} deep (max_nesting)",
         limits.max_nesting);
  }
}

}  // namespace rondel
