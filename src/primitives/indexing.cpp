// Constant indices that form a few regular runs become plain moves.
#include "primitives/indexing.h"

#include <array>

#include "primitives/arithmetic.h"
#include "primitives/backward.h"
#include "primitives/cast.h"
#include "primitives/cost.h"
#include "primitives/movement.h"
#include "primitives/nest.h"
#include "primitives/plain.h"
#include "primitives/row_sums.h"

namespace rondel::ops {
namespace {

[[noreturn]] void refuse_index(Index index, Index extent) {
  fail(ErrorCode::kInvalidInput, "expected an index from {} to {}, got {}", -extent, extent - 1,
       index);
}

[[gnu::always_inline]] inline Index checked_index(Index index, Index extent) {
  if (static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(extent)) [[likely]]
    return index;
  if (index < -extent || index >= extent) refuse_index(index, extent);
  return index + extent;
}

template <class T>
void gather_rows(const T* from, Index extent, Index width, const Index* indices, Index count,
                 T* to) {
  if (width == 1) {
    for (Index i = 0; i < count; ++i) to[i] = from[checked_index(indices[i], extent)];
    return;
  }
  for (Index i = 0; i < count; ++i)
    std::copy_n(from + checked_index(indices[i], extent) * width, width, to + i * width);
}

// Index i picks one of `extent` elements that are `stride` apart, from start + i · step. What is
// written is at(position).
template <class T, class At>
void pick_row(const Index* indices, Index count, Index extent, Index stride, Index start,
              Index step, T* to, At at) {
  for (Index i = 0; i < count; ++i)
    to[i] = at(start + i * step + checked_index(indices[i], extent) * stride);
}

// Scatter where an index names one float, for which a call of a function would be most of the cost.
void scatter_floats(float* data, Index extent, const Index* indices, const float* updates,
                    Index count, bool adds) {
  for (Index i = 0; i < count; ++i) {
    float& place = data[checked_index(indices[i], extent)];
    place = adds ? place + updates[i] : updates[i];
  }
}

// From indices: the flat positions that they name along one axis of a shape. With a second input of
// that shape, it gives the elements there.
class PickElements final : public Primitive {
 public:
  PickElements(Dims shape, Index axis) : shape_(std::move(shape)), axis_(axis) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& /*target*/) const override {
    Shape shape;
    for (const Dim& extent : shape_) shape.push_back(node.value_of(extent));
    const Shape& extents = node.out().shape;
    const Shape strides = dense_strides(shape);
    const auto pick = [nest =
                           Nest(extents, {with_extent(strides, axis_, 0), dense_strides(extents)}),
                       extent = shape[axis_],
                       stride = strides[axis_]](const Index* indices, auto* to, auto read) {
      nest.for_each([&](const Nest::Offsets& at, Index rows, Index columns) {
        for (Index r = 0; r < rows; ++r) {
          const Index first = at[1] + r * nest.rows().strides[1];
          pick_row(indices + first, columns, extent, stride, at[0] + r * nest.rows().strides[0],
                   nest.columns().strides[0], to + first, read);
        }
      });
    };
    Kernel kernel{.step_ns = cost::map_ns(product(extents), 64)};
    if (node.inputs() == 1) {
      kernel.run = each_step([pick](const Call& call, Index step) {
        pick(call.in<Index>(0, step), call.out<Index>(0, step), [](Index at) { return at; });
      });
      return kernel;
    }
    visit_element_size(node.out().element_bytes(), [&]<class T>(T) {
      kernel.run = each_step([pick](const Call& call, Index step) {
        pick(call.in<Index>(0, step), call.out<T>(0, step),
             [from = call.in<T>(1, step)](Index at) { return from[at]; });
      });
    });
    return kernel;
  }

  [[nodiscard]] Dims parameters() const override { return shape_; }

 private:
  Dims shape_;
  Index axis_;
};

// From indices, and a row for each: the sum of the rows that each index has.
struct SumByIndex final : RowSum {
  [[nodiscard]] Kernel compile(const Signature& node, const Target& /*target*/) const override {
    const Index count = node.in(0).elements();
    const Index extent = node.out().shape[0];
    const Index width = node.out().elements() / extent;
    Kernel kernel{.step_ns = cost::map_ns((extent + count) * width)};
    visit_float(node.out().dtype, [&]<class T>(T) {
      kernel.run = each_step([=](const Call& call, Index step) {
        std::fill_n(call.out<T>(0, step), extent * width, T{0});
        for (Index i = 0; i < count; ++i) {
          T* sums =
              call.out<T>(0, step) + checked_index(call.in<Index>(0, step)[i], extent) * width;
          const T* row = call.in<T>(1, step) + i * width;
          for (Index column = 0; column < width; ++column) sums[column] += row[column];
        }
      });
    });
    return kernel;
  }
};

void check_element_indices(const Dims& shape, Index axis, const Dims& extents) {
  if (extents.size() != shape.size() ||
      !std::ranges::equal(with_extent(extents, axis, 0), shape, std::less_equal{})) {
    fail(ErrorCode::kInvalidInput, "indices {} do not fit data {}", to_string(extents),
         to_string(shape));
  }
}

}  // namespace

Kernel Gather::compile(const Signature& node, const Target& /*target*/) const {
  const Shape& shape = node.in(0).shape;
  const Index count = node.in(1).elements();
  Kernel kernel{.step_ns = cost::map_ns(node.out().elements(), shape[2] == 1 ? 48 : 3)};
  visit_element_size(node.out().element_bytes(), [&]<class T>(T) {
    kernel.run = each_step([outer = shape[0], extent = shape[1], inner = shape[2], count](
                               const Call& call, Index step) {
      const auto* indices = call.in<Index>(1, step);
      const T* from = call.in<T>(0, step);
      T* to = call.out<T>(0, step);
      for (Index slab = 0; slab < outer; ++slab, from += extent * inner) {
        gather_rows(from, extent, inner, indices, count, to + slab * count * inner);
      }
    });
  });
  return kernel;
}

AxisUse Gather::along(const Signature& node, int input, Index axis) const {
  if (input == 1) return {AxisUse::Kind::kIndependent, {AxisUse::kWhole, axis}, 1 + axis};
  if (axis == 1) return {};
  return {AxisUse::Kind::kIndependent,
          {axis, AxisUse::kWhole},
          axis == 0 ? 0 : node.out().rank() - 1,
          true};
}

void Gather::differentiate(Backward& d) const {
  Builder& b = d.b;
  const Shape shape = b.shape(d.in(0));
  const auto swapped = [&](ValueId x, const Shape& from) {
    return shape[0] == 1 ? x : transpose(b, reshape(b, x, from), {1, 0, 2});
  };
  const ValueId rows = swapped(d.gradient(), with_extent(shape, 1, b.type(d.in(1)).elements()));
  const Shape sums{shape[1], shape[0], shape[2]};
  d.give(0, swapped(b.emit(SumByIndex{}, {d.in(1), rows}, {b.dtype(rows), sums}), sums));
}

ValueId gather(Builder& b, ValueId x, Index axis, ValueId indices) {
  const Dims from = b.dims(x);
  const Dims to = joined(joined(Dims(from.begin(), from.begin() + axis), b.dims(indices)),
                         Dims(from.begin() + axis + 1, from.end()));
  b.check({b.dtype(x), to.present()});
  if (const auto elements = b.elements_of(indices);
      elements && (elements->size() == 1 || (b.holds_lengths(x) && !elements->empty()))) {
    Values parts;
    for (const Dim& index : *elements) {
      if (index < 0 - from[axis] || index >= from[axis])
        (void)checked_index(index.present(), from[axis].present());
      const Dim first = index < 0 ? index + from[axis] : index;
      parts.push_back(slice(b, x, axis, first, first + 1));
    }
    return reshape(b, concat(b, parts, axis), to);
  }
  const Dim outer = product(from, 0, axis);
  const Dim inner = product(from, axis + 1, std::ssize(from));
  std::vector<Progression> runs;
  if (const auto known = b.constant_of(indices); known && from[axis].is_constant()) {
    Shape list;
    for (const Index index : known->values<Index>())
      list.push_back(checked_index(index, from[axis].pin()));
    runs = progressions_in(list);
  }
  const ValueId data = reshape(b, x, {outer, from[axis], inner});
  if (runs.size() == 1 && runs[0].stride != 0)
    return reshape(b,
                   slice(b, data, {0, runs[0].start, 0}, {1, runs[0].stride, 1},
                         {outer, runs[0].count, inner}),
                   to);
  if (runs.empty() || from.symbols() != 0) {
    const Dims gathered = joined(with_axis(b.dims(indices), 0, outer), {inner});
    return reshape(b, b.emit(Gather{}, {data, indices}, {b.dtype(data), gathered}), to);
  }
  const Shape shape = b.shape(data);
  std::vector<Move> moves;
  moves.reserve(runs.size());
  for (const Progression& run : runs) {
    moves.push_back({0,
                     {shape[0], run.count, shape[2]},
                     run.start * shape[2],
                     {shape[1] * shape[2], run.stride * shape[2], 1},
                     run.first * shape[2],
                     {product(b.shape(indices)) * shape[2], shape[2], 1}});
  }
  return rearrange(b, {x}, std::move(moves), to.pin());
}

Kernel Scatter::compile(const Signature& node, const Target& /*target*/) const {
  const Index depth = node.in(1).shape.back();
  const Index count = product(node.in(1).shape, 0, node.in(1).rank() - 1);
  const Index slice_size = product(node.out().shape, depth, node.out().rank());
  const bool adds = combine == combining_row(kernels::BinaryKind::kAdd, DType::kFloat32);
  const bool takes_floats = depth == 1 && slice_size == 1 && node.out().dtype == DType::kFloat32 &&
                            (adds || combine == nullptr);
  const auto run = [=, type = node.out(), combine = combine,
                    slice_bytes = slice_size * node.out().element_bytes()](const Call& call,
                                                                           Index step) {
    constexpr std::array<Index, 2> kDense{1, 1};
    auto* data = call.out<std::byte>(0, step);
    std::copy_n(call.in<std::byte>(0, step), type.bytes(), data);
    if (takes_floats) {
      return scatter_floats(call.out<float>(0, step), type.shape[0], call.in<Index>(1, step),
                            call.in<float>(2, step), count, adds);
    }
    for (Index i = 0; i < count; ++i) {
      std::byte* to =
          data + slice_at(call.in<Index>(1, step) + i * depth, type.shape, depth) * slice_bytes;
      const std::array<const std::byte*, 2> operands{to,
                                                     call.in<std::byte>(2, step) + i * slice_bytes};
      if (combine != nullptr) {
        combine(operands.data(), kDense.data(), to, slice_size);
      } else {
        std::copy_n(operands[1], slice_bytes, to);
      }
    }
  };
  return {.run = each_step(run),
          .step_ns = cost::stream_ns(2 * node.out().bytes()) + cost::map_ns(count, 400)};
}

void Scatter::differentiate(Backward& d) const {
  Builder& b = d.b;
  const TensorType type = b.type(d.out());
  if (combine != nullptr && combine != combining_row(kernels::BinaryKind::kAdd, type.dtype))
    fail(ErrorCode::kUnsupported, "rondel has no gradient for the reductions mul, min and max");
  const Index depth = b.shape(d.in(1)).back();
  const Index count = product(b.shape(d.in(1)), 0, b.rank(d.in(1)) - 1);
  const Index slice_bytes = product(type.shape, depth, type.rank()) * type.element_bytes();
  // From the last update to the first, so that one that was overwritten finds zeros.
  const auto run = [=, overwrites = combine == nullptr](const Call& call, Index step) {
    auto* data = call.out<std::byte>(0, step);
    std::copy_n(call.in<std::byte>(0, step), type.bytes(), data);
    for (Index i = count; i-- > 0;) {
      std::byte* slice =
          data + slice_at(call.in<Index>(1, step) + i * depth, type.shape, depth) * slice_bytes;
      std::copy_n(slice, slice_bytes, call.out<std::byte>(1, step) + i * slice_bytes);
      if (overwrites) std::fill_n(slice, slice_bytes, std::byte{0});
    }
  };
  const Values gradients = b.emit(
      std::make_shared<OpaquePrimitive>(plain_primitive(run, cost::stream_ns(2 * type.bytes()))),
      {d.gradient(), d.in(1)}, {type, b.type(d.in(2))});
  d.give(0, gradients[0]);
  d.give(2, gradients[1]);
}

ValueId gather_elements(Builder& b, ValueId x, Index axis, ValueId indices) {
  // Through the positions, it has a gradient, and constant indices become moves.
  if (!b.target().for_gradients && !b.constant_of(indices)) {
    check_element_indices(b.dims(x), axis, b.dims(indices));
    return b.emit(PickElements(b.dims(x), axis), {indices, x}, {b.dtype(x), b.dims(indices)});
  }
  const ValueId positions = element_positions(b, x, axis, indices);
  return gather(b, reshape(b, x, {product(b.dims(x))}), 0, positions);
}

std::vector<Progression> progressions_in(const Shape& list) {
  std::vector<Progression> runs;
  for (Index i = 0; i < std::ssize(list);) {
    Progression run{i, 1, list[i], i + 1 < std::ssize(list) ? list[i + 1] - list[i] : 0};
    while (++i < std::ssize(list) && list[i] - list[i - 1] == run.stride) ++run.count;
    runs.push_back(run);
  }
  if (runs.size() > 1 + list.size() / 8) runs.clear();
  return runs;
}

Index slice_at(const Index* tuple, const Shape& shape, Index depth) {
  Index at = 0;
  for (Index axis = 0; axis < depth; ++axis) {
    at = at * shape[axis] + checked_index(tuple[axis], shape[axis]);
  }
  return at;
}

ValueId element_positions(Builder& b, ValueId x, Index axis, ValueId indices) {
  check_element_indices(b.dims(x), axis, b.dims(indices));
  return b.emit(PickElements(b.dims(x), axis), {indices}, b.symbolic_type(indices));
}

}  // namespace rondel::ops
