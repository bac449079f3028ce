// What all the streams of one kind have in common.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "ir/model.h"
#include "rondel/stream.h"

namespace rondel::runtime {

struct StatePair {
  int input = 0;
  int output = 0;
};

struct InputAxis {
  int input = 0;
  Index axis = 0;
};

struct StreamSpec {
  // The session's model or, for one exported on whole sequences, a form of it with state inputs and
  // outputs after its own. Those may change shape from push to push, and the first push goes
  // without them.
  ir::Model model;
  std::vector<StatePair> pairs;  // Sorted by their inputs' names.
  StatePairs named_pairs;        // As the user sees them, so none for whole sequences.
  TimeAxes time_axes;
  std::vector<int> visible_outputs{};  // Those that are not state.

  // For whole sequences: whether the pushes of any call's chunks, with its other inputs, can stand
  // in for that call. They cannot if it is fed sequence_lens, for instance.
  bool can_replace_a_call = true;
  // The inputs' other free axes, and the extent that the proof took them all to have.
  std::vector<InputAxis> free_axes{};
  Index proved_extent = 0;
  bool pins_free_axes = false;  // Then the model holds those extents as numbers.

  // For pairs that were inferred: the axes on which a chunk must be a multiple of a stride.
  std::vector<std::pair<InputAxis, Index>> strides{};

  [[nodiscard]] bool is_sequence() const noexcept { return named_pairs.empty(); }
};

}  // namespace rondel::runtime
