#pragma once

#include <vector>

#include "base/memory.h"
#include "compile/flat_net.h"
#include "compile/strategy.h"

namespace rondel::runtime {

// Step `lead` of the block in ring slot `slot` has its row at
// offset_bytes + slot · slot_bytes + lead · step_bytes of the arena.
struct Extent {
  Index offset_bytes = 0;
  Index slot_bytes = 0;
  Index step_bytes = 0;
};

// What memory is planned for.
struct Sizes {
  Shape row_bytes;      // For each buffer.
  Shape scratch_bytes;  // For each op's kernel.
};

// Where everything lies in a run's arena. What stays within one chain shares memory by lifetime.
// What passes between chains, and every state, has a ring as long as the window of blocks.
struct MemoryPlan {
  std::vector<Extent> buffers;  // Set for temporaries and states. A state has its history in front.
  std::vector<Extent> scratch;  // For each op: its operands, then its kernel's scratch.
  Index arena_bytes = 0;
};

// The bytes that an op's table of operands takes in front of its kernel's scratch.
[[nodiscard]] inline Index operand_table_bytes(const FlatOp& op) noexcept {
  const Index operands = std::ssize(op.inputs) + std::ssize(op.outputs);
  return round_up(operands * Index{sizeof(ops::Operand)}, kCacheLineBytes);
}

[[nodiscard]] MemoryPlan plan_memory(const FlatNet& net, const Sizes& sizes,
                                     const Arrangement& arrangement, Index max_steps);

}  // namespace rondel::runtime
