// How a node of a whole-sequence model is lowered for one chunk of the sequence.
//
// After every push, each value that runs along time has given the stream exactly the items that one
// call on the input so far would give it, less any at its end that later input would change.
#pragma once

#include <functional>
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
  ir::Values states;  // Absent in the first push. A carrier replaces them with the next.

  // The node as it is, with whatever has been changed above.
  [[nodiscard]] ir::Values lower();
};

struct StreamingRule {
  std::vector<std::string> states;  // Their names within the node, which snapshots hold.
  std::function<ir::Values(Chunk&)> lower;
};

// The input and the output that each of a recurrence's states has, counted on from the first.
[[nodiscard]] StreamingRule carry_recurrence(std::vector<std::string> states, int first_input,
                                             int first_output);

// A window that slides along `axis` of the first input, after `front` zeros.
struct Sliding {
  Index axis = 0;
  Index span = 1;
  Index stride = 1;
  Index front = 0;
};

// A convolution or a pool, with no padding left along that axis.
[[nodiscard]] StreamingRule carry_window(const Sliding& window);
// A ConvTranspose along `axis` with that kernel span and stride.
[[nodiscard]] StreamingRule carry_transposed_window(Index axis, Index span, Index stride);
// Drops the first `skipped` items of all, and holds back the latest `held`.
[[nodiscard]] StreamingRule carry_slice(Index axis, Index skipped, Index held);
// A Pad with these pads, of which those at `front` and `back` are along `axis`.
[[nodiscard]] StreamingRule carry_pad(Index axis, const Shape& pads, std::size_t front,
                                      std::size_t back);
// A Concat that puts constants before and after its input number `signal`.
[[nodiscard]] StreamingRule carry_concat(int signal);

// The rest keep no state. They stop a chunk's length from being taken for something else.

struct TimedShape {
  Shape sample;  // In a long call.
  Index axis = 0;
  bool is_merged = false;  // The batch is in that axis too.
};

// A 0 in a Reshape's target would copy an extent.
[[nodiscard]] StreamingRule guard_reshape(const TimedShape& from, const TimedShape& to);
// A Squeeze that names no axes would drop a 1.
[[nodiscard]] StreamingRule guard_squeeze(const Shape& sample);
// A 1 would broadcast. Each entry is an input and its time axis.
[[nodiscard]] StreamingRule guard_lengths(const std::vector<std::pair<int, Index>>& inputs);

}  // namespace rondel::runtime
