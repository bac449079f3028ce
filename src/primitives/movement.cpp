#include "primitives/movement.h"

#include <numeric>

#include "primitives/backward.h"
#include "primitives/checks.h"
#include "primitives/nest.h"
#include "primitives/strided_copy.h"
#include "primitives/unmove.h"

namespace rondel::ops {
namespace {

// The move that fills the whole output from the first input.
std::vector<Move> fill_from(const Signature& node, Index from, Shape from_strides) {
  const Shape& shape = node.out().shape;
  return {{0, shape, from, std::move(from_strides), 0, dense_strides(shape)}};
}

class Transpose final : public Movement {
 public:
  explicit Transpose(Shape permutation) : permutation_(std::move(permutation)) {}

  [[nodiscard]] std::vector<Move> moves(const Signature& node) const override {
    const Shape dense = dense_strides(node.in(0).shape);
    Shape strides;
    for (const Index axis : permutation_) strides.push_back(dense[axis]);
    return fill_from(node, 0, std::move(strides));
  }

  [[nodiscard]] AxisUse along(const Signature& /*node*/, int /*input*/, Index axis) const override {
    return {AxisUse::Kind::kIndependent,
            {axis},
            std::ranges::find(permutation_, axis) - permutation_.begin()};
  }

  void differentiate(Backward& d) const override {
    Shape inverse(permutation_.size());
    for (Index axis = 0; axis < std::ssize(inverse); ++axis) inverse[permutation_[axis]] = axis;
    d.give(0, transpose(d.b, d.gradient(), std::move(inverse)));
  }

 private:
  Shape permutation_;
};

class Slice final : public Movement {
 public:
  Slice(Dims starts, Shape steps) : starts_(std::move(starts)), steps_(std::move(steps)) {}

  [[nodiscard]] std::vector<Move> moves(const Signature& node) const override {
    Shape strides = dense_strides(node.in(0).shape);
    Index from = 0;
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      from += node.value_of(starts_[axis]) * strides[axis];
      strides[axis] *= steps_[axis];
    }
    return fill_from(node, from, std::move(strides));
  }

  [[nodiscard]] std::optional<Index> view_offset(const Signature& node) const override {
    if (node.symbols() == 0) return Movement::view_offset(node);
    // It must have extents of 1, then a run, then whole axes, and start at a fixed place.
    const Dims from = node.in_dims(0);
    const Shape strides = dense_strides(node.in(0).shape);
    Index offset = 0;
    bool is_inside_run = false;
    for (Index axis = 0; axis < std::ssize(from); ++axis) {
      const bool is_one = node.out().shape[axis] == 1;
      const bool has_fixed_stride = Dims(from.begin() + axis + 1, from.end()).symbols() == 0;
      if ((is_inside_run ? !is_whole(node, axis) : !is_one && steps_[axis] != 1) ||
          !(starts_[axis].is(0) || (starts_[axis].is_constant() && has_fixed_stride))) {
        return std::nullopt;
      }
      offset += starts_[axis].present() * strides[axis];
      is_inside_run |= !is_one;
    }
    return offset;
  }

  [[nodiscard]] AxisUse along(const Signature& node, int input, Index axis) const override {
    return along_first_input(node, input, axis, is_whole(node, axis));
  }

  [[nodiscard]] Dims parameters() const override { return starts_; }

 private:
  [[nodiscard]] bool is_whole(const Signature& node, Index axis) const {
    return steps_[axis] == 1 && node.out_dims()[axis].is(node.in_dims(0)[axis]);
  }

  Dims starts_;
  Shape steps_;
};

class Concat final : public Movement {
 public:
  explicit Concat(Index axis) : axis_(axis) {}

  [[nodiscard]] std::vector<Move> moves(const Signature& node) const override {
    const Shape strides = dense_strides(node.out().shape);
    std::vector<Move> moves;
    Index to = 0;
    for (int input = 0; input < node.inputs(); ++input) {
      const Shape& shape = node.in(input).shape;
      moves.push_back({input, shape, 0, dense_strides(shape), to, strides});
      to += shape[axis_] * strides[axis_];
    }
    return moves;
  }

  [[nodiscard]] AxisUse along(const Signature& node, int /*input*/, Index axis) const override {
    if (axis == axis_) return {};
    return {AxisUse::Kind::kIndependent, std::vector(node.inputs(), axis), axis};
  }

  void differentiate(Backward& d) const override {
    Range part;
    for (int i = 0; i < d.inputs(); ++i) {
      part = {part.end, part.end + d.b.shape(d.in(i))[axis_]};
      if (d.wants(i)) d.give(i, slice(d.b, d.gradient(), axis_, part));
    }
  }

 private:
  Index axis_;
};

class Rearrange final : public Movement {
 public:
  explicit Rearrange(std::vector<Move> moves) : moves_(std::move(moves)) {}

  [[nodiscard]] std::vector<Move> moves(const Signature& /*node*/) const override { return moves_; }

 private:
  std::vector<Move> moves_;
};

}  // namespace

Kernel Movement::compile(const Signature& node, const Target& target) const {
  return compile_moves(moves(node), node.out().element_bytes(), target.kernels);
}

std::optional<Index> Movement::view_offset(const Signature& node) const {
  if (node.symbols() != 0) return std::nullopt;
  const std::vector<Move> all = moves(node);
  if (all.size() != 1 || all[0].input != 0) return std::nullopt;
  const Nest nest(all[0].extents, {all[0].from_strides, all[0].to_strides});
  const Nest::Axis& run = nest.columns();
  const bool dense = run.extent == 1 || (run.strides[0] == 1 && run.strides[1] == 1);
  return nest.is_one_row() && dense ? std::optional(all[0].from) : std::nullopt;
}

void Movement::differentiate(Backward& d) const {
  const std::vector<Move> all = moves(d.signature());
  Index written = 0;
  for (const Move& move : all) written += product(move.extents);
  const bool overwrites = written > d.b.type(d.out()).elements();
  // What a move wrote counts only where no later one did.
  ValueId gradient = d.gradient();
  for (auto end = all.end(); end != all.begin();) {
    auto first = end - 1;
    while (first != all.begin() && first[-1].input == first->input) --first;
    d.give_moved(first->input, gradient, {first, end});
    if (overwrites && first != all.begin()) gradient = without_ends(d.b, gradient, {first, end});
    end = first;
  }
}

void Reshape::differentiate(Backward& d) const {
  for (const ValueId part : d.gradient_in_parts(0)) d.give(0, part);
}

std::vector<Move> Reshape::moves(const Signature& node) const {
  return fill_from(node, 0, dense_strides(node.out().shape));
}

AxisUse Reshape::along(const Signature& node, int /*input*/, Index axis) const {
  const Dims from = node.in_dims(0);
  const Dims to = node.out_dims();
  for (Index kept = 0; kept < std::ssize(to); ++kept) {
    if (to[kept].is(from[axis]) && product(to, 0, kept).is(product(from, 0, axis)))
      return {AxisUse::Kind::kIndependent, {axis}, kept};
  }
  return {};
}

std::vector<Move> Expand::moves(const Signature& node) const {
  return fill_from(node, 0, broadcast_strides(node.in(0).shape, node.out().shape));
}

void Expand::differentiate(Backward& d) const { d.give(0, d.gradient()); }

ValueId reshape(Builder& b, ValueId x, Dims shape) {
  if (shape.is(b.dims(x))) return x;
  return b.emit(Reshape{}, {x}, {b.dtype(x), std::move(shape)});
}

ValueId transpose(Builder& b, ValueId x, Shape permutation) {
  if (std::ranges::is_sorted(permutation)) return x;
  const Dims from = b.dims(x);
  Dims shape;
  Shape moved;
  for (const Index axis : permutation) {
    shape.push_back(from[axis]);
    if (!from[axis].is(1)) moved.push_back(axis);
  }
  if (std::ranges::is_sorted(moved)) return reshape(b, x, std::move(shape));
  return b.emit(Transpose(std::move(permutation)), {x}, {b.dtype(x), std::move(shape)});
}

ValueId move_axis(Builder& b, ValueId x, Index from, Index to) {
  Shape order(b.rank(x));
  std::iota(order.begin(), order.end(), 0);
  return transpose(b, x, with_axis(without_axis(order, from), to, from));
}

ValueId slice(Builder& b, ValueId x, Dims starts, Shape steps, Dims extents) {
  const Dims from = b.dims(x);
  bool is_whole = true;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (steps[axis] == 1 && extents[axis] == from[axis]) {
      starts[axis] = 0;
      extents[axis] = from[axis];
    } else {
      is_whole = false;
    }
  }
  if (is_whole) return x;
  return b.emit(Slice(std::move(starts), std::move(steps)), {x}, {b.dtype(x), std::move(extents)});
}

ValueId slice(Builder& b, ValueId x, Index axis, const Dim& begin, const Dim& end) {
  const Index rank = b.rank(x);
  return slice(b, x, with_extent(Shape(rank, 0), axis, begin), Shape(rank, 1),
               with_extent(b.dims(x), axis, end - begin));
}

ValueId slice(Builder& b, ValueId x, Index axis, Range range) {
  return slice(b, x, axis, range.begin, range.end);
}

ValueId reverse(Builder& b, ValueId x, Index axis) {
  const Dims shape = b.dims(x);
  return slice(b, x, with_extent(Shape(shape.size(), 0), axis, shape[axis] - 1),
               with_extent(Shape(shape.size(), 1), axis, -1), shape);
}

ValueId select(Builder& b, ValueId x, const Dim& index) {
  return reshape(b, slice(b, x, 0, index, index + 1), without_axis(b.dims(x), 0));
}

ValueId concat(Builder& b, Values parts, Index axis) {
  const SymbolicType first = b.symbolic_type(parts[0]);
  Dim total = 0;
  for (const ValueId part : parts) {
    const SymbolicType type = b.symbolic_type(part);
    if (type.dtype != first.dtype || type.shape.size() != first.shape.size() ||
        with_extent(type.shape, axis, first.shape[axis]) != first.shape) {
      fail(ErrorCode::kInvalidInput, "expected inputs that differ only on axis {}, got {} and {}",
           axis, to_string(first), to_string(type));
    }
    total = total + type.shape[axis];
  }
  if (parts.size() == 1) return parts[0];
  return b.emit(Concat(axis), std::move(parts),
                {first.dtype, with_extent(first.shape, axis, total)});
}

ValueId expand(Builder& b, ValueId x, Dims shape) {
  const Dims from = b.dims(x);
  if (shape.is(from)) return x;
  if (broadcast_shapes(from, shape) != shape) {
    fail(ErrorCode::kInvalidInput, "expected a shape that broadcasts to {}, got {}",
         to_string(shape), to_string(from));
  }
  b.check({b.dtype(x), shape.present()});
  if (product(shape).is(product(from))) return reshape(b, x, std::move(shape));
  return b.emit(Expand{}, {x}, {b.dtype(x), std::move(shape)});
}

ValueId zeros(Builder& b, DType dtype, Dims shape) {
  return expand(b, b.constant(Tensor::zeros(dtype, {})), std::move(shape));
}

ValueId rearrange(Builder& b, Values inputs, std::vector<Move> moves, const Shape& shape) {
  const DType dtype = b.dtype(inputs[0]);
  for (const ValueId input : inputs) (void)b.shape(input);
  return b.emit(Rearrange(std::move(moves)), std::move(inputs), {dtype, shape});
}

}  // namespace rondel::ops
