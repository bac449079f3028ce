#include "streaming/streaming_rules.h"

#include <limits>
#include <utility>

#include "onnx/ops/op_table.h"
#include "primitives/cast.h"
#include "primitives/movement.h"

namespace rondel::runtime {
namespace {

using ir::kAbsent;
using ir::ValueId;
using ir::Values;

ValueId zeros_along(ops::Builder& b, ValueId like, Index axis, Index extent) {
  return ops::zeros(b, b.dtype(like), with_extent(b.dims(like), axis, extent));
}

struct Windows {
  ValueId covered;  // The items that they read. Zeros for one window, if there is none.
  Dim count;
};

// Puts `piece` after what `kept` holds, and leaves there what the next window starts with. A stride
// beyond the span counts as a longer window whose first items go unread.
Windows slide(ops::Builder& b, const Sliding& window, ValueId piece, ValueId& kept) {
  const auto [axis, span, stride, front] = window;
  const Index unread = std::max<Index>(0, stride - span);
  if (kept == kAbsent) kept = zeros_along(b, piece, axis, front + unread);
  const ValueId all = ops::concat(b, {kept, piece}, axis);
  const Dim length = b.dims(all)[axis];
  const Dim count = length < unread + span ? 0 : (length - unread - span) / stride + 1;
  kept = ops::slice(b, all, axis, count * stride, length);
  if (count == 0) return {zeros_along(b, piece, axis, span), 0};
  return {ops::slice(b, all, axis, unread, unread + (count - 1) * stride + span), count};
}

ValueId cut_ends(ops::Builder& b, ValueId piece, Index axis, Index skipped, Index held,
                 ValueId& kept) {
  const Windows windows = slide(b, {axis, skipped + 1 + held}, piece, kept);
  return ops::slice(b, windows.covered, axis, skipped, skipped + windows.count);
}

// Whether an earlier push has passed this node. An empty state says that none has yet.
bool has_started(const Chunk& chunk) {
  return chunk.states[0] != kAbsent && chunk.b.rank(chunk.states[0]) == 0;
}

// Changes one of the integers that are an attribute in early opsets, and an input in later ones.
void set_listed(Chunk& chunk, const char* attribute, int input, std::size_t place, Index value) {
  if (const auto found = chunk.call.attributes.find(attribute);
      found != chunk.call.attributes.end()) {
    std::get<Shape>(found->second)[place] = value;
  } else {
    chunk.inputs[input] = chunk.b.integers(
        with_extent(chunk.b.known_dims(chunk.inputs[input]), static_cast<Index>(place), value));
  }
}

ValueId slice_from(Chunk& chunk, std::size_t entry, Index start) {
  set_listed(chunk, "starts", 1, entry, start);
  set_listed(chunk, "ends", 2, entry, std::numeric_limits<Index>::max());
  return chunk.lower()[0];
}

Dim extent_of(const Chunk& chunk, const ChunkAxis& source) {
  return chunk.b.dims(chunk.inputs[source.input])[source.axis];
}

}  // namespace

Values Chunk::lower() {
  ops::OpContext site(b, call, inputs, output_count);
  const auto* own = dynamic_cast<const ops::Lowering*>(call.lowering.get());
  return own != nullptr ? own->lower(site) : ops::find_operator(call.name)->lower(site);
}

StreamingRule carry_recurrence(std::vector<std::string> states, int first_input, int first_output,
                               int unused) {
  return {std::move(states), [=](Chunk& chunk) {
            const int count = static_cast<int>(chunk.states.size());
            if (chunk.call.own_inputs < first_input + count) {
              chunk.inputs.resize(chunk.call.own_inputs);
              chunk.inputs.resize(chunk.call.own_inputs = first_input + count, kAbsent);
            }
            if (unused >= 0) chunk.inputs[unused] = kAbsent;
            for (int i = 0; i < count; ++i) {
              if (chunk.states[i] != kAbsent) chunk.inputs[first_input + i] = chunk.states[i];
            }
            chunk.output_count = std::max(chunk.output_count, first_output + count);
            Values results = chunk.lower();
            std::copy_n(results.begin() + first_output, count, chunk.states.begin());
            return results;
          }};
}

StreamingRule carry_window(const Sliding& window, Index output_axis) {
  return {{"context"}, [=](Chunk& chunk) {
            const Windows windows = slide(chunk.b, window, chunk.inputs[0], chunk.states[0]);
            chunk.inputs[0] = windows.covered;
            if (const auto found = chunk.call.attributes.find("pads");
                found != chunk.call.attributes.end()) {
              auto& pads = std::get<Shape>(found->second);
              pads[window.axis - 2] = pads[pads.size() / 2 + window.axis - 2] = 0;
            }
            return Values{ops::slice(chunk.b, chunk.lower()[0], output_axis, 0, windows.count)};
          }};
}

StreamingRule carry_transposed_window(Index axis, Index span, Index stride) {
  const Index earlier = (span - 1) / stride;  // The items before it that reach an item's outputs.
  return {{"context"}, [=](Chunk& chunk) {
            const Windows windows =
                slide(chunk.b, {axis, earlier + 1, 1, earlier}, chunk.inputs[0], chunk.states[0]);
            chunk.inputs[0] = windows.covered;
            return Values{ops::slice(chunk.b, chunk.lower()[0], axis, earlier * stride,
                                     (earlier + windows.count) * stride)};
          }};
}

StreamingRule carry_slice(Index axis, std::size_t entry, Index skipped, Index held) {
  if (skipped + held == 0)
    return {{}, [=](Chunk& chunk) { return Values{slice_from(chunk, entry, 0)}; }};
  return {{"context"}, [=](Chunk& chunk) {
            return Values{cut_ends(chunk.b, slice_from(chunk, entry, 0), axis, skipped, held,
                                   chunk.states[0])};
          }};
}

StreamingRule carry_pad(const PadAlongTime& pad) {
  std::vector<std::string> states{"started"};
  if (pad.held > 0) states.emplace_back("context");
  return {states, [=](Chunk& chunk) {
            ops::Builder& b = chunk.b;
            // An edge cannot be repeated before the first item has come.
            const auto mode = chunk.call.attributes.find("mode");
            const bool waits = !has_started(chunk) && mode != chunk.call.attributes.end() &&
                               std::get<std::string>(mode->second) == "edge" &&
                               extent_of(chunk, {0, pad.axis}) == 0;
            set_listed(chunk, "pads", 1, pad.places[0],
                       waits || has_started(chunk) ? 0 : pad.front);
            set_listed(chunk, "pads", 1, pad.places[1], 0);
            chunk.states[0] = waits ? ops::zeros(b, DType::kBool, {0}) : b.boolean(true);
            const ValueId padded = chunk.lower()[0];
            return Values{pad.held > 0 ? cut_ends(b, padded, pad.axis, 0, pad.held, chunk.states[1])
                                       : padded};
          }};
}

StreamingRule carry_concat(int signal) {
  return {{"started"}, [=](Chunk& chunk) {
            const bool is_later = has_started(chunk);
            chunk.states[0] = chunk.b.boolean(true);
            if (is_later) return Values{chunk.inputs[signal]};
            chunk.call.own_inputs = signal + 1;
            chunk.inputs.resize(signal + 1);
            return chunk.lower();
          }};
}

StreamingRule reshape_along_time(const ReshapeAlongTime& reshape) {
  return {{}, [=](Chunk& chunk) {
            const Dims from = chunk.b.dims(chunk.inputs[0]);
            Dims to = with_extent(chunk.b.known_dims(chunk.inputs[1]), reshape.to_axis, 1);
            const bool keeps_zeros =
                ops::OpContext(chunk.b, chunk.call, chunk.inputs, 1).flag("allowzero");
            for (std::size_t axis = 0; axis < std::min(to.size(), from.size()) && !keeps_zeros;
                 ++axis) {
              if (to[axis] == 0) to[axis] = from[axis];
            }
            if (const auto free = std::ranges::find(to, Dim(-1)); free != to.end()) {
              *free = 1;
              if (reshape.free_axis) {
                *free = extent_of(chunk, *reshape.free_axis);
              } else {
                *free = reshape.free_extent ? *reshape.free_extent
                                            : product(without_axis(from, reshape.from_axis)) /
                                                  std::max<Dim>(product(to), 1);
              }
            }
            const Dim item = product(to);
            to[reshape.to_axis] = item > 0 ? product(from) / item : from[reshape.from_axis];
            if (product(to) != product(from)) {
              fail(ErrorCode::kInvalidInput,
                   "expected a chunk that fills whole items of {} elements, got shape {}",
                   item.present(), to_string(from));
            }
            return Values{ops::reshape(chunk.b, chunk.inputs[0], std::move(to))};
          }};
}

StreamingRule replace_extent(int input, Index place, ChunkAxis source) {
  return {{}, [=](Chunk& chunk) {
            chunk.inputs[input] = chunk.b.integers(with_extent(
                chunk.b.known_dims(chunk.inputs[input]), place, extent_of(chunk, source)));
            return chunk.lower();
          }};
}

StreamingRule replace_elements(const TensorType& type, std::map<Index, Index> elements) {
  return {{}, [type, elements = std::move(elements)](Chunk& chunk) {
            Dims all(type.elements());
            if (elements.size() < all.size())
              all = chunk.b.known_dims(ops::cast(chunk.b, chunk.lower()[0], DType::kInt64));
            for (const auto& [place, number] : elements) all[place] = number;
            return Values{chunk.b.tensor_of(type.dtype, type.shape, std::move(all))};
          }};
}

StreamingRule gather_last() {
  return {{}, [](Chunk& chunk) {
            chunk.inputs[1] =
                chunk.b.tensor_of(DType::kInt64, chunk.b.shape(chunk.inputs[1]), {-1});
            return chunk.lower();
          }};
}

StreamingRule slice_last(std::size_t entry) {
  return {{}, [=](Chunk& chunk) { return Values{slice_from(chunk, entry, -1)}; }};
}

StreamingRule squeeze_like(const Shape& whole) {
  return {{}, [=](Chunk& chunk) {
            const Dims given = chunk.b.dims(chunk.inputs[0]);
            Dims shape;
            for (std::size_t axis = 0; axis < given.size(); ++axis) {
              if (whole[axis] != 1 || given[axis] != 1) shape.push_back(given[axis]);
            }
            return Values{ops::reshape(chunk.b, chunk.inputs[0], std::move(shape))};
          }};
}

StreamingRule check_lengths(const std::vector<ChunkAxis>& axes) {
  return {{}, [=](Chunk& chunk) {
            for (const ChunkAxis& axis : axes) {
              if (extent_of(chunk, axis) == extent_of(chunk, axes[0])) continue;
              fail(ErrorCode::kInvalidInput,
                   "expected inputs of one length in time, got {} and {}; a model with strides may "
                   "need chunks that are a multiple of them",
                   extent_of(chunk, axes[0]).present(), extent_of(chunk, axis).present());
            }
            return chunk.lower();
          }};
}

}  // namespace rondel::runtime
