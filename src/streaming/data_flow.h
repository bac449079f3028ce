// The ways by which a model's inputs reach its outputs, found without any shape.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace rondel::runtime {

// A bit for each kind of path from one input to one value. Moving a value changes none of them.
enum Path : std::uint16_t {
  kAnyPath = 1 << 0,
  kMoved = 1 << 1,
  kFinalState = 1 << 2,   // The input starts a recurrence, and this is where that state ends.
  kEachStep = 1 << 3,     // Likewise, and this is that state after each step.
  kWindowFront = 1 << 4,  // Newer items were put behind the input's.
  kWindowBack = 1 << 5,   // Or in front of them.
  kMapped = 1 << 6,       // Only through sums and products of elements.
  kGated = 1 << 7,        // One of those products was with a gate.
  kUpdated = 1 << 8,      // And then something was added, as in a cell's update.
  kProjected = 1 << 9,    // Through just one matrix product or convolution.
  kDelayed = 1 << 10,     // The input does not reach the value, but is combined with it.
};

struct InputPaths {
  std::vector<std::uint16_t> to_outputs;
  bool starts_recurrence = false;
  bool feeds_recurrence = false;  // It reaches the sequence that a recurrent layer reads.
};

struct DataFlow {
  std::vector<InputPaths> inputs;
  // For each output: whether it is an LSTM cell's gated, squashed state, and whether the model
  // computes nothing further from it.
  std::vector<bool> is_cell_output;
  std::vector<bool> is_last;
};

// Of an imported graph, with the branches of its Ifs.
[[nodiscard]] DataFlow trace_data_flow(const ir::Graph& graph);

}  // namespace rondel::runtime
