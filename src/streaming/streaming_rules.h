// How a node of a whole-sequence model is lowered for one chunk of the sequence.
//
// After every push, each value that runs along time has given the stream exactly the items that one
// call on the input so far would give it, less any at its end that later input would change.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "onnx/ops/op_context.h"

namespace rondel::runtime {

// One node's operands in one push.
struct Chunk {
  ops::Builder& b;
  ir::OperatorCall call;
  ir::Values inputs;
  int output_count;
  ir::Values states;  // Absent in the first push. A rule replaces them with the next.

  // The node as it is, with whatever has been changed above.
  [[nodiscard]] ir::Values lower();
};

struct StreamingRule {
  std::vector<std::string> states;  // Their names within the node, which snapshots hold.
  std::function<ir::Values(Chunk&)> lower;
};

// The input and the output that each of a recurrence's states has, counted on from the first. The
// input `unused`, if there is one, is left out.
[[nodiscard]] StreamingRule carry_recurrence(std::vector<std::string> states, int first_input,
                                             int first_output, int unused = -1);

// A window that slides along `axis` of the first input, after `front` zeros.
struct Sliding {
  Index axis = 0;
  Index span = 1;
  Index stride = 1;
  Index front = 0;
};

// A convolution or a pool, with no padding left along that axis.
[[nodiscard]] StreamingRule carry_window(const Sliding& window, Index output_axis);
// A ConvTranspose along `axis` with that kernel span and stride.
[[nodiscard]] StreamingRule carry_transposed_window(Index axis, Index span, Index stride);
// A Slice that drops the first `skipped` items of all, and holds back the latest `held`. `entry` is
// the place of `axis` in its lists.
[[nodiscard]] StreamingRule carry_slice(Index axis, std::size_t entry, Index skipped, Index held);
// A Pad that adds these counts along `axis`, which are at those places among its pads.
struct PadAlongTime {
  Index axis = 0;
  std::array<std::size_t, 2> places{};
  Index front = 0;
  Index held = 0;  // The items that it crops at the back.
};
[[nodiscard]] StreamingRule carry_pad(const PadAlongTime& pad);
// A Concat that puts constants before and after its input number `signal`.
[[nodiscard]] StreamingRule carry_concat(int signal);

// The rest keep no state. The model's own arithmetic on lengths holds for a whole sequence, so they
// replace its results with what holds for the chunk.

// An axis of one of the chunk's inputs.
struct ChunkAxis {
  int input = 0;
  Index axis = 0;
};

struct ReshapeAlongTime {
  Index from_axis = 0;
  Index to_axis = 0;
  // What a -1 elsewhere in the target stands for. With neither, time keeps its extent.
  std::optional<Index> free_extent{};
  std::optional<ChunkAxis> free_axis{};
};
[[nodiscard]] StreamingRule reshape_along_time(const ReshapeAlongTime& reshape);
// Element `place` of the integers that are input number `input` becomes that axis's extent.
[[nodiscard]] StreamingRule replace_extent(int input, Index place, ChunkAxis source);
// These elements of the first output become those numbers, as they are for a whole sequence.
[[nodiscard]] StreamingRule replace_elements(const TensorType& type,
                                             std::map<Index, Index> elements);
// A Gather or a Slice that takes the last item. For a Slice, `entry` is time's place in its lists.
[[nodiscard]] StreamingRule gather_last();
[[nodiscard]] StreamingRule slice_last(std::size_t entry);
// A Squeeze that names no axes would drop a time axis of one item. `whole` is the input's shape.
[[nodiscard]] StreamingRule squeeze_like(const Shape& whole);
// A chunk of one item would broadcast, so these axes are checked to be equal.
[[nodiscard]] StreamingRule check_lengths(const std::vector<ChunkAxis>& axes);

}  // namespace rondel::runtime
