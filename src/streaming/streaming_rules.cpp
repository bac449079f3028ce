#include "streaming/streaming_rules.h"

#include <utility>

#include "onnx/ops/op_table.h"
#include "primitives/movement.h"

namespace rondel::runtime {
namespace {

using ir::kAbsent;
using ir::ValueId;
using ir::Values;

ValueId zeros_along(ops::Builder& b, ValueId like, Index axis, Index extent) {
  return ops::zeros(b, b.dtype(like), with_extent(b.shape(like), axis, extent));
}

struct Windows {
  ValueId covered;  // The items that they read. Zeros for one window, if there is none.
  Index count;
};

// Puts `piece` after what `kept` holds, and leaves there what the next window starts with. A stride
// beyond the span counts as a longer window whose first items go unread.
Windows slide(ops::Builder& b, const Sliding& window, ValueId piece, ValueId& kept) {
  const auto [axis, span, stride, front] = window;
  const Index unread = std::max<Index>(0, stride - span);
  if (kept == kAbsent) kept = zeros_along(b, piece, axis, front + unread);
  const ValueId all = ops::concat(b, {kept, piece}, axis);
  const Index length = b.shape(all)[axis];
  const Index count = length < unread + span ? 0 : (length - unread - span) / stride + 1;
  kept = ops::slice(b, all, axis, {count * stride, length});
  if (count == 0) return {zeros_along(b, piece, axis, span), 0};
  return {ops::slice(b, all, axis, {unread, unread + (count - 1) * stride + span}), count};
}

ValueId cut_ends(ops::Builder& b, ValueId piece, Index axis, Index skipped, Index held,
                 ValueId& kept) {
  const Windows windows = slide(b, {axis, skipped + 1 + held}, piece, kept);
  return ops::slice(b, windows.covered, axis, {skipped, skipped + windows.count});
}

// Whether an earlier push has passed this node, which from now on one has.
bool mark_started(Chunk& chunk) {
  return std::exchange(chunk.states[0], chunk.b.boolean(true)) != kAbsent;
}

}  // namespace

Values Chunk::lower() {
  ops::OpContext site(b, call, inputs, output_count);
  const auto* own = dynamic_cast<const ops::Lowering*>(call.lowering.get());
  return own != nullptr ? own->lower(site) : ops::find_operator(call.name)->lower(site);
}

StreamingRule carry_recurrence(std::vector<std::string> states, int first_input, int first_output) {
  return {std::move(states), [=](Chunk& chunk) {
            const int count = static_cast<int>(chunk.states.size());
            if (chunk.call.own_inputs < first_input + count) {
              chunk.inputs.resize(chunk.call.own_inputs);
              chunk.inputs.resize(chunk.call.own_inputs = first_input + count, kAbsent);
            }
            for (int i = 0; i < count; ++i) {
              if (chunk.states[i] != kAbsent) chunk.inputs[first_input + i] = chunk.states[i];
            }
            chunk.output_count = std::max(chunk.output_count, first_output + count);
            Values results = chunk.lower();
            std::copy_n(results.begin() + first_output, count, chunk.states.begin());
            return results;
          }};
}

StreamingRule carry_window(const Sliding& window) {
  return {{"context"}, [=](Chunk& chunk) {
            const Windows windows = slide(chunk.b, window, chunk.inputs[0], chunk.states[0]);
            chunk.inputs[0] = windows.covered;
            if (const auto found = chunk.call.attributes.find("pads");
                found != chunk.call.attributes.end()) {
              auto& pads = std::get<Shape>(found->second);
              pads[window.axis - 2] = pads[pads.size() / 2 + window.axis - 2] = 0;
            }
            return Values{ops::slice(chunk.b, chunk.lower()[0], window.axis, {0, windows.count})};
          }};
}

StreamingRule carry_transposed_window(Index axis, Index span, Index stride) {
  const Index earlier = (span - 1) / stride;  // The items before it that reach an item's outputs.
  return {{"context"}, [=](Chunk& chunk) {
            const Windows windows =
                slide(chunk.b, {axis, earlier + 1, 1, earlier}, chunk.inputs[0], chunk.states[0]);
            chunk.inputs[0] = windows.covered;
            return Values{ops::slice(chunk.b, chunk.lower()[0], axis,
                                     {earlier * stride, (earlier + windows.count) * stride})};
          }};
}

StreamingRule carry_slice(Index axis, Index skipped, Index held) {
  if (skipped + held == 0) return {{}, [](Chunk& chunk) { return Values{chunk.inputs[0]}; }};
  return {{"context"}, [=](Chunk& chunk) {
            return Values{cut_ends(chunk.b, chunk.inputs[0], axis, skipped, held, chunk.states[0])};
          }};
}

StreamingRule carry_pad(Index axis, const Shape& pads, std::size_t front, std::size_t back) {
  const Index held = std::max<Index>(0, -pads[back]);
  std::vector<std::string> states{"started"};
  if (held > 0) states.emplace_back("context");
  return {states, [=](Chunk& chunk) {
            Shape own = pads;
            own[back] = 0;
            if (mark_started(chunk)) own[front] = 0;
            if (chunk.call.opset < 11) {
              chunk.call.attributes["pads"] = own;
            } else {
              chunk.inputs[1] = chunk.b.integers(own);
            }
            const ValueId padded = chunk.lower()[0];
            return Values{held > 0 ? cut_ends(chunk.b, padded, axis, 0, held, chunk.states[1])
                                   : padded};
          }};
}

StreamingRule carry_concat(int signal) {
  return {{"started"}, [=](Chunk& chunk) {
            if (mark_started(chunk)) return Values{chunk.inputs[signal]};
            chunk.call.own_inputs = signal + 1;
            chunk.inputs.resize(signal + 1);
            return chunk.lower();
          }};
}

StreamingRule guard_reshape(const TimedShape& from, const TimedShape& to) {
  return {{}, [=](Chunk& chunk) {
            const Shape given = chunk.b.shape(chunk.inputs[0]);
            if (given[from.axis] > 0) return chunk.lower();
            const Tensor target = chunk.b.known(chunk.inputs[1]);
            Shape shape(target.values<Index>().begin(), target.values<Index>().end());
            for (std::size_t axis = 0; axis < std::min(shape.size(), given.size()); ++axis) {
              if (shape[axis] == 0) shape[axis] = given[axis];
            }
            shape[to.axis] = 1;
            // It may be the batch, which has grown from the sample's as the input's items have.
            if (const auto free = std::ranges::find(shape, -1); free != shape.end()) {
              const auto item = [](const Shape& whole, Index axis) {
                return std::max<Index>(1, std::abs(product(with_extent(whole, axis, 1))));
              };
              *free = from.is_merged || to.is_merged
                          ? to.sample[free - shape.begin()]
                          : item(to.sample, to.axis) * item(given, from.axis) /
                                item(from.sample, from.axis) / item(shape, to.axis);
            }
            shape[to.axis] = 0;
            return Values{ops::reshape(chunk.b, chunk.inputs[0], std::move(shape))};
          }};
}

StreamingRule guard_squeeze(const Shape& sample) {
  return {{}, [=](Chunk& chunk) {
            const Shape given = chunk.b.shape(chunk.inputs[0]);
            Shape shape;
            for (std::size_t axis = 0; axis < given.size(); ++axis) {
              if (sample[axis] != 1 || given[axis] != 1) shape.push_back(given[axis]);
            }
            return Values{ops::reshape(chunk.b, chunk.inputs[0], std::move(shape))};
          }};
}

StreamingRule guard_lengths(const std::vector<std::pair<int, Index>>& inputs) {
  return {{}, [=](Chunk& chunk) {
            const auto length = [&](const std::pair<int, Index>& input) {
              return chunk.b.shape(chunk.inputs[input.first])[input.second];
            };
            for (const auto& input : inputs) {
              if (length(input) == length(inputs[0])) continue;
              fail(ErrorCode::kInvalidInput,
                   "expected inputs of one length in time, got {} and {}; a model with strides may "
                   "need chunks that are a multiple of them",
                   length(inputs[0]), length(input));
            }
            return chunk.lower();
          }};
}

}  // namespace rondel::runtime
