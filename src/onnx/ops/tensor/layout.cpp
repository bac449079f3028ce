// Operators that cut, join, repeat or reorder tensors in regular patterns.
#include <array>
#include <numeric>
#include <tuple>

#include "onnx/ops/op_table.h"
#include "primitives/arithmetic.h"
#include "primitives/count_up.h"
#include "primitives/indexing.h"
#include "primitives/movement.h"
#include "primitives/plain.h"

namespace rondel::ops {
namespace {

Values lower_transpose(OpContext& op) {
  Shape reversed(op.rank(0));
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const auto permutation = op.get<Shape>("perm", reversed);
  if (!std::ranges::is_permutation(permutation, reversed)) {
    fail(ErrorCode::kInvalidInput, "expected an order of the axes of {}, got {}",
         to_string(op.shape(0)), to_string(permutation));
  }
  return {transpose(op.b, op.input(0), permutation)};
}

// What a slice takes of one axis.
template <class Extent>
struct SlicedAxis {
  Index axis;
  Extent size;
  Index step;

  // The first element, and how many there are.
  [[nodiscard]] std::pair<Extent, Extent> between(Extent start, Extent end) const {
    if (size == 0) return {0, 0};
    const Extent last = step > 0 ? size : size - 1;
    const auto within = [&](const Extent& at, Index first) -> Extent {
      if (at >= 0) return at < last ? at : last;
      return at < first - size ? first : at + size;
    };
    start = within(start, 0);
    end = within(end, step > 0 ? 0 : -1);
    return {start,
            ceil_div(std::max<Extent>(0, step > 0 ? end - start : start - end), std::abs(step))};
  }
};

std::vector<SlicedAxis<Dim>> sliced_axes(const OpContext& op, Index starts, Index ends) {
  Shape leading(std::min<Index>(starts, kMaxRank + 1));
  std::iota(leading.begin(), leading.end(), 0);
  const Shape axes = op.list("axes", 3).value_or(leading);
  const Shape steps = op.has(4) ? op.known_integers(4) : Shape(leading.size(), 1);
  if (ends != starts || std::ssize(axes) != starts || std::ssize(steps) != starts ||
      std::ranges::count(steps, 0) > 0) {
    fail(ErrorCode::kInvalidInput,
         "expected as many starts, ends, axes and non-zero steps, got {} starts, {} ends, axes {} "
         "and steps {}",
         starts, ends, to_string(axes), to_string(steps));
  }
  (void)axis_set(axes, op.rank(0));
  std::vector<SlicedAxis<Dim>> sliced;
  for (Index i = 0; i < starts; ++i) {
    const Index axis = normal_axis(axes[i], op.rank(0));
    const Dim size = op.dims(0)[axis];
    // A longer step takes one element too, and could overflow.
    const bool is_long = steps[i] > size || steps[i] < 0 - size;
    sliced.push_back(
        {axis, size,
         is_long ? (steps[i] > 0 ? 1 : -1) * std::max<Index>(size.pin(), 1) : steps[i]});
  }
  return sliced;
}

// Only the extents have to be known, so one plan serves x[t : t + n] for every t.
ValueId slice_at_run_time(OpContext& op) {
  Builder& b = op.b;
  std::vector<SlicedAxis<Index>> sliced;
  for (const auto& [axis, size, step] : sliced_axes(op, product(op.shape(1)), product(op.shape(2))))
    sliced.push_back({axis, size.pin(), step});
  const auto locate = [sliced](const Call& call, Index step) {
    for (std::size_t i = 0; i < sliced.size(); ++i) {
      std::tie(call.out<Index>(0, step)[i], call.out<Index>(1, step)[i]) =
          sliced[i].between(call.in<Index>(0, step)[i], call.in<Index>(1, step)[i]);
    }
  };
  const TensorType list{DType::kInt64, {std::ssize(sliced)}};
  const Values located = b.emit(std::make_shared<OpaquePrimitive>(plain_primitive(locate, 20)),
                                {op.indices(1), op.indices(2)}, {list, list});
  const Dims extents = b.known_dims(located[1]);
  ValueId x = op.input(0);
  for (Index i = 0; i < std::ssize(sliced); ++i) {
    const auto [axis, size, step] = sliced[i];
    const Dim& extent = extents[i];
    if (extent == size && step == 1) continue;
    x = gather(b, x, axis,
               add(b, select(b, located[0], i), multiply(b, count_up(b, extent), b.integer(step))));
  }
  return x;
}

Values lower_slice(OpContext& op) {
  const bool has_inputs = op.opset() >= 10;
  if (has_inputs && !(op.b.is_known(op.input(1)) && op.b.is_known(op.input(2))))
    return {slice_at_run_time(op)};
  const Dims starts = has_inputs ? op.known_dims(1) : Dims(op.required<Shape>("starts"));
  const Dims ends = has_inputs ? op.known_dims(2) : Dims(op.required<Shape>("ends"));
  Dims extents = op.dims(0);
  Dims firsts(extents.size(), 0);
  Shape steps(extents.size(), 1);
  for (Index i = 0;
       const SlicedAxis<Dim>& sliced : sliced_axes(op, std::ssize(starts), std::ssize(ends))) {
    std::tie(firsts[sliced.axis], extents[sliced.axis]) = sliced.between(starts[i], ends[i]);
    steps[sliced.axis] = sliced.step;
    ++i;
  }
  return {slice(op.b, op.input(0), firsts, steps, extents)};
}

Values lower_split(OpContext& op) {
  const Index axis = normal_axis(op.get<Index>("axis", 0), op.rank(0));
  const Dim total = op.dims(0)[axis];
  const Index count = op.output_count();
  Dims sizes = op.has(1) ? op.known_dims(1) : Dims(op.get<Shape>("split", {}));
  if (sizes.empty() && count > 0) {
    sizes.assign(count, ceil_div(total, count));
    if (op.opset() >= 18) sizes.back() = total - sizes[0] * (count - 1);
  }
  const auto fits = [&](const Dim& size) { return size >= 0 && size <= total; };
  if (std::ssize(sizes) != count || !std::ranges::all_of(sizes, fits) ||
      std::accumulate(sizes.begin(), sizes.end(), Dim(0)) != total) {
    fail(ErrorCode::kInvalidInput, "expected {} sizes that add up to {}, got {}", count,
         total.present(), to_string(sizes));
  }
  Values parts;
  Dim begin = 0;
  for (const Dim& size : sizes) {
    parts.push_back(slice(op.b, op.input(0), axis, begin, begin + size));
    begin = begin + size;
  }
  return parts;
}

Values lower_concat(OpContext& op) {
  return {concat(op.b, op.inputs(), normal_axis(op.required<Index>("axis"), op.rank(0)))};
}

Values lower_expand(OpContext& op) {
  return {expand(op.b, op.input(0), broadcast_shapes(op.dims(0), op.known_dims(1)))};
}

Values lower_tile(OpContext& op) {
  Builder& b = op.b;
  const Dims from = op.dims(0);
  const Dims repeats = op.known_dims(1);
  if (repeats.size() != from.size()) {
    fail(ErrorCode::kInvalidInput, "expected a count for each axis of {}, got {}", to_string(from),
         to_string(repeats));
  }
  Dims to;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    (void)byte_size(DType::kUint8, {repeats[axis].present(), from[axis].present()});
    to.push_back(repeats[axis] * from[axis]);
  }
  b.check({b.dtype(op.input(0)), to.present()});
  ValueId x = op.input(0);
  for (Index axis = std::ssize(from) - 1; axis >= 0; --axis) {
    if (repeats[axis].is(1)) continue;
    const Dims shape = b.dims(x);
    const Dims runs{product(shape, 0, axis), 1, product(shape, axis, std::ssize(shape))};
    x = reshape(b, expand(b, reshape(b, x, runs), with_extent(runs, 1, repeats[axis])),
                with_extent(shape, axis, to[axis]));
  }
  return {x};
}

// Of an input of [images, channels, height, width], whose axes from `first` to `last` must hold
// whole blocks.
Index block_size_of(const OpContext& op, Index first, Index last, Index power) {
  const auto size = op.required<Index>("blocksize");
  const Dims shape = op.dims(0);
  const Index side = std::clamp<Index>(size, 1, 1 << 10);
  const Index block = power == 2 ? side * side : side;
  if (shape.size() != 4 || size < 1 || size > (1 << 10) ||
      std::any_of(shape.begin() + first, shape.begin() + last + 1,
                  [&](const Dim& extent) { return extent / block * block != extent; })) {
    fail(ErrorCode::kInvalidInput, "blocks of size {} do not fit shape {}", size, to_string(shape));
  }
  return size;
}

Values lower_depth_to_space(OpContext& op) {
  Builder& b = op.b;
  const Index n = block_size_of(op, 1, 1, 2);
  const Dims s = op.dims(0);
  const Dim channels = s[1] / (n * n);
  const ValueId spread =
      op.choice("mode", {"DCR", "CRD"}) == 0
          ? transpose(b, reshape(b, op.input(0), {s[0], n, n, channels, s[2], s[3]}),
                      {0, 3, 4, 1, 5, 2})
          : transpose(b, reshape(b, op.input(0), {s[0], channels, n, n, s[2], s[3]}),
                      {0, 1, 4, 2, 5, 3});
  return {reshape(b, spread, {s[0], channels, s[2] * n, s[3] * n})};
}

Values lower_space_to_depth(OpContext& op) {
  Builder& b = op.b;
  const Index n = block_size_of(op, 2, 3, 1);
  const Dims s = op.dims(0);
  const ValueId blocks = reshape(b, op.input(0), {s[0], s[1], s[2] / n, n, s[3] / n, n});
  const Shape order =
      op.choice("mode", {"DCR", "CRD"}) == 0 ? Shape{0, 3, 5, 1, 2, 4} : Shape{0, 1, 3, 5, 2, 4};
  return {reshape(b, transpose(b, blocks, order), {s[0], s[1] * n * n, s[2] / n, s[3] / n})};
}

constexpr std::array kLayoutRows{
    OpDef{"Concat", kAnyNumber, lower_concat, "axis"},
    OpDef{"DepthToSpace", 1, lower_depth_to_space, "blocksize mode"},
    OpDef{"Expand", 2, lower_expand},
    OpDef{"Slice", 5, lower_slice},
    OpDef{"SpaceToDepth", 1, lower_space_to_depth, "blocksize mode"},
    OpDef{"Split", 2, lower_split, "axis num_outputs"},
    OpDef{"Tile", 2, lower_tile},
    OpDef{"Transpose", 1, lower_transpose, "perm"},
};

}  // namespace

std::span<const OpDef> layout_operators() { return kLayoutRows; }

}  // namespace rondel::ops
