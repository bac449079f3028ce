#include "primitives/padding.h"

#include <algorithm>
#include <string>

#include "base/fail.h"
#include "primitives/movement.h"

namespace rondel::ops {
namespace {

// Which element of an axis stands at `at`, which may lie outside it, and the way that its
// neighbours follow: for `count` positions, `stride` elements apart.
struct Stretch {
  Index source;
  Index stride;
  Index count;
};

Stretch stretch_at(Index at, Index size, std::string_view mode) {
  if (at >= 0 && at < size) return {at, 1, size - at};
  const auto wrapped = [&](Index period) { return (at % period + period) % period; };
  if (mode == "edge" || size == 1)
    return {at < 0 ? 0 : size - 1, 0, at < 0 ? -at : kMaxTensorBytes};
  if (mode == "wrap") return {wrapped(size), 1, size - wrapped(size)};
  const Index phase = wrapped(2 * (size - 1));  // A reflection goes there and back.
  if (phase < size - 1) return {phase, 1, size - 1 - phase};
  return {2 * (size - 1) - phase, -1, 2 * (size - 1) - phase};
}

class Padding : public Movement {
 public:
  explicit Padding(Dims before) : before_(std::move(before)) {}

  [[nodiscard]] AxisUse along(const Signature& node, int input, Index axis) const final {
    return along_first_input(node, input, axis, node.out_dims()[axis].is(node.in_dims(0)[axis]));
  }
  [[nodiscard]] Dims parameters() const final { return before_; }

 protected:
  [[nodiscard]] Index before(const Signature& node, Index axis) const {
    return node.value_of(before_[axis]);
  }

 private:
  Dims before_;
};

class PaddingWithValue final : public Padding {
 public:
  using Padding::Padding;

  [[nodiscard]] std::vector<Move> moves(const Signature& node) const override {
    const Shape& from = node.in(0).shape;
    const Shape strides = dense_strides(node.out().shape);
    Index corner = 0;
    for (Index axis = 0; axis < std::ssize(from); ++axis)
      corner += before(node, axis) * strides[axis];
    return {{1, {node.out().elements()}, 0, {0}, 0, {1}},
            {0, from, 0, dense_strides(from), corner, strides}};
  }
};

class PaddingFromSelf final : public Padding {
 public:
  PaddingFromSelf(Dims before, Index axis, std::string_view mode)
      : Padding(std::move(before)), axis_(axis), mode_(mode) {}

  [[nodiscard]] std::vector<Move> moves(const Signature& node) const override {
    const Shape& from = node.in(0).shape;
    const Index extent = node.out().shape[axis_];
    const Shape from_strides = dense_strides(from);
    const Shape to_strides = dense_strides(node.out().shape);
    std::vector<Move> moves;
    for (Index done = 0; done < extent;) {
      const Stretch stretch = stretch_at(done - before(node, axis_), from[axis_], mode_);
      const Index count = std::min(stretch.count, extent - done);
      moves.push_back({0, with_extent(from, axis_, count), stretch.source * from_strides[axis_],
                       with_extent(from_strides, axis_, stretch.stride * from_strides[axis_]),
                       done * to_strides[axis_], to_strides});
      done += count;
    }
    return moves;
  }

 private:
  Index axis_;
  std::string mode_;
};

}  // namespace

ValueId pad_with_value(Builder& b, ValueId x, ValueId value, Dims before, Dims to) {
  return b.emit(PaddingWithValue(std::move(before)), {x, value}, {b.dtype(x), std::move(to)});
}

ValueId pad_from_self(Builder& b, ValueId x, Index axis, const Dim& before, const Dim& extent,
                      std::string_view mode) {
  constexpr Index kMaxRepeats = 4096;
  const Dims from = b.dims(x);
  if (from[axis] == 0 || (mode != "edge" && from[axis] > 1 && extent > kMaxRepeats * from[axis])) {
    fail(ErrorCode::kInvalidInput, "cannot pad axis {} from {} to {} elements in mode {}", axis,
         from[axis].present(), extent.present(), quote(mode));
  }
  return b.emit(PaddingFromSelf(with_extent(Shape(from.size(), 0), axis, before), axis, mode), {x},
                {b.dtype(x), with_extent(from, axis, extent)});
}

}  // namespace rondel::ops
