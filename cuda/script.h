// Commands with their addresses, and how they are put on a stream.
#pragma once

#include <vector>

#include "cuda/fuse.h"
#include "sched/op_task.h"

namespace rondel::cuda {

struct Pass {
  Pace pace = Pace::kOnce;
  std::vector<Command> commands;
};

using Script = std::vector<Pass>;

template <class Visitor>
void for_each_use(Command& command, const Visitor& visit) {
  for (Instruction& instruction : command.instructions) {
    for (Use& use : instruction.uses) visit(use);
  }
}

// What turns an Address into a pointer.
struct Frame {
  std::byte* arena = nullptr;
  sched::OpTask task{.count = 1};
  int ring_slots = 1;
  bool tf32 = false;
};

void enqueue(const Script& script, const Frame& frame, Stream& stream);

// How many commands enqueue() issues for a task of that many steps.
[[nodiscard]] int count_launches(const Script& script, int steps) noexcept;

}  // namespace rondel::cuda
