// Operators that cut, join, repeat or reorder tensors in regular patterns.
#include <array>
#include <numeric>

#include "ops/movement.h"
#include "ops/op_table.h"

namespace rondel::ops {
namespace {

Values lower_transpose(Site& op) {
  Shape reversed(op.rank(0));
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const auto permutation = op.get<Shape>("perm", reversed);
  if (!std::ranges::is_permutation(permutation, reversed)) {
    fail(ErrorCode::kInvalidInput, "expected an order of the axes of {}, got {}",
         to_string(op.shape(0)), to_string(permutation));
  }
  return {transpose(op.b, op.input(0), permutation)};
}

Values lower_slice(Site& op) {
  const Shape from = op.shape(0);
  const Shape starts = op.opset() < 10 ? op.required<Shape>("starts") : op.known_integers(1);
  const Shape ends = op.opset() < 10 ? op.required<Shape>("ends") : op.known_integers(2);
  Shape leading(starts.size());
  std::iota(leading.begin(), leading.end(), 0);
  const Shape axes = op.list("axes", 3).value_or(leading);
  const Shape steps = op.has(4) ? op.known_integers(4) : Shape(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size() || std::ranges::count(steps, 0) > 0) {
    fail(ErrorCode::kInvalidInput,
         "expected as many starts, ends, axes and non-zero steps, got {}, {}, {} and {}",
         to_string(starts), to_string(ends), to_string(axes), to_string(steps));
  }
  (void)axis_set(axes, std::ssize(from));

  Shape firsts(from.size(), 0);
  Shape strides(from.size(), 1);
  Shape extents = from;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Index axis = normal_axis(axes[i], std::ssize(from));
    const Index size = from[axis];
    if (size == 0) continue;
    const Index step = std::clamp(steps[i], -size, size);
    const Index last = step > 0 ? size : size - 1;
    const auto from_front = [&](Index at) { return at < 0 ? at + size : at; };
    const Index start = std::clamp<Index>(from_front(starts[i]), 0, last);
    const Index end = std::clamp<Index>(from_front(ends[i]), step > 0 ? 0 : -1, last);
    firsts[axis] = start;
    strides[axis] = step;
    extents[axis] =
        ceil_div(std::max<Index>(0, step > 0 ? end - start : start - end), std::abs(step));
  }
  return {slice(op.b, op.input(0), firsts, strides, extents)};
}

Values lower_split(Site& op) {
  const Index axis = normal_axis(op.get<Index>("axis", 0), op.rank(0));
  const Index total = op.shape(0)[axis];
  const Index count = op.output_count();
  Shape sizes = op.list("split", 1).value_or(Shape{});
  if (sizes.empty() && count > 0) {
    sizes.assign(count, ceil_div(total, count));
    if (op.opset() >= 18) sizes.back() = total - sizes[0] * (count - 1);
  }
  const auto fits = [&](Index size) { return size >= 0 && size <= total; };
  if (std::ssize(sizes) != count || !std::ranges::all_of(sizes, fits) ||
      std::reduce(sizes.begin(), sizes.end()) != total) {
    fail(ErrorCode::kInvalidInput, "expected {} sizes that add up to {}, got {}", count, total,
         to_string(sizes));
  }
  Values parts;
  Index begin = 0;
  for (const Index size : sizes) {
    parts.push_back(slice(op.b, op.input(0), axis, {begin, begin + size}));
    begin += size;
  }
  return parts;
}

Values lower_concat(Site& op) {
  return {concat(op.b, op.inputs(), normal_axis(op.required<Index>("axis"), op.rank(0)))};
}

Values lower_expand(Site& op) {
  return {expand(op.b, op.input(0), broadcast_shapes(op.shape(0), op.known_integers(1)))};
}

Values lower_tile(Site& op) {
  const Shape from = op.shape(0);
  const Shape repeats = op.known_integers(1);
  if (repeats.size() != from.size()) {
    fail(ErrorCode::kInvalidInput, "expected a count for each axis of {}, got {}", to_string(from),
         to_string(repeats));
  }
  Shape to(from.size());
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    to[axis] = static_cast<Index>(byte_size(DType::kUint8, {repeats[axis], from[axis]}));
  }
  (void)byte_size(DType::kUint8, to);
  const Shape to_strides = dense_strides(to);
  Move move{.extents = joined(repeats, from),
            .from_strides = joined(Shape(from.size(), 0), dense_strides(from)),
            .to_strides = joined(to_strides, to_strides)};
  for (std::size_t axis = 0; axis < from.size(); ++axis) move.to_strides[axis] *= from[axis];
  return {rearrange(op.b, {op.input(0)}, {move}, to)};
}

constexpr std::array kLayoutRows{
    OpDef{"Concat", kAnyNumber, lower_concat, "axis"},
    OpDef{"Expand", 2, lower_expand},
    OpDef{"Slice", 5, lower_slice},
    OpDef{"Split", 2, lower_split, "axis num_outputs"},
    OpDef{"Tile", 2, lower_tile},
    OpDef{"Transpose", 1, lower_transpose, "perm"},
};

}  // namespace

std::span<const OpDef> layout_operators() { return kLayoutRows; }

}  // namespace rondel::ops
