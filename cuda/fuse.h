// From instructions to as few launches as will hold them.
#pragma once

#include <cstdint>
#include <vector>

#include "cuda/device.h"
#include "cuda/instruction.h"

namespace rondel::cuda {

// How a list of instructions takes the steps of a task.
enum class Pace : std::uint8_t {
  kOnce,      // It runs once, whatever their number.
  kHoisted,   // Each instruction takes all the steps side by side.
  kStepwise,  // The instructions take turns, a step each.
};

// One launch, or one call of cuBLAS.
struct Command {
  std::vector<Instruction> instructions;
  bool in_one_block = false;  // For each step. Only such a command has several instructions.
};

// Joins each run of maps over the same elements into one, which passes values on without memory.
[[nodiscard]] std::vector<Instruction> fuse_maps(std::vector<Instruction> instructions, Pace pace);

// Marks the buffers that the instructions read.
void mark_reads(const std::vector<Instruction>& instructions, std::vector<bool>& is_read);

// Drops the maps' stores to buffers that are not marked, and then the maps that store nothing.
void drop_unread_stores(std::vector<Instruction>& instructions, const std::vector<bool>& is_read);

// Puts neighbours that are each small enough for one thread block into one command.
[[nodiscard]] std::vector<Command> pack_commands(std::vector<Instruction> instructions, Pace pace,
                                                 const Thresholds& thresholds);

}  // namespace rondel::cuda
