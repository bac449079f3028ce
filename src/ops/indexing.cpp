// Operators that address elements through a tensor of indices. Constant indices that form a few
// regular runs become plain moves.
#include <array>

#include "ops/cast.h"
#include "ops/cost.h"
#include "ops/movement.h"
#include "ops/op_table.h"

namespace rondel::ops {
namespace {

Index checked_index(Index index, Index extent) {
  if (index < -extent || index >= extent) {
    fail(ErrorCode::kInvalidInput, "expected an index from {} to {}, got {}", -extent, extent - 1,
         index);
  }
  return index < 0 ? index + extent : index;
}

ValueId indices_of(Site& op) {
  if (op.b.dtype(op.input(1)) != DType::kInt32) expect_dtype(op.b, op.input(1), DType::kInt64);
  return cast(op.b, op.input(1), DType::kInt64);
}

// Entries [first, first + count) of a list hold start, start + stride and so on.
struct Progression {
  Index first;
  Index count;
  Index start;
  Index stride;
};

// Empty if the list is so irregular that looking each entry up is faster.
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

// On data of [outer, extent, inner].
Kernel compile_gather(const Signature& node, const Target& /*target*/) {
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
        for (Index i = 0; i < count; ++i, to += inner) {
          const T* row = from + checked_index(indices[i], extent) * inner;
          if (inner == 1) {
            *to = *row;
          } else {
            std::copy_n(row, inner, to);
          }
        }
      }
    });
  });
  return kernel;
}

Values lower_gather(Site& op) {
  Builder& b = op.b;
  const Shape from = op.shape(0);
  const Index rank = std::ssize(from);
  const Index axis = normal_axis(op.get<Index>("axis", 0), rank);
  const ValueId indices = indices_of(op);
  const Shape to = joined(joined(Shape(from.begin(), from.begin() + axis), op.shape(1)),
                          Shape(from.begin() + axis + 1, from.end()));
  const Index outer = product(from, 0, axis);
  const Index inner = product(from, axis + 1, rank);

  std::vector<Progression> runs;
  if (const auto known = b.constant_of(indices)) {
    Shape list;
    for (const Index index : known->values<Index>())
      list.push_back(checked_index(index, from[axis]));
    if (list.size() == 1)
      return {reshape(b, slice(b, op.input(0), axis, {list[0], list[0] + 1}), to)};
    runs = progressions_in(list);
  }
  if (runs.empty()) {
    const ValueId data = reshape(b, op.input(0), {outer, from[axis], inner});
    return {b.emit(OpaquePrimitive(compile_gather), {data, indices}, {b.dtype(data), to})};
  }
  std::vector<Move> moves;
  moves.reserve(runs.size());
  for (const Progression& run : runs) {
    moves.push_back({0,
                     {outer, run.count, inner},
                     run.start * inner,
                     {from[axis] * inner, run.stride * inner, 1},
                     run.first * inner,
                     {product(op.shape(1)) * inner, inner, 1}});
  }
  return {rearrange(b, {op.input(0)}, std::move(moves), to)};
}

// Which slice of `shape`'s first `depth` axes a tuple of indices names.
Index slice_at(const Index* tuple, const Shape& shape, Index depth) {
  Index at = 0;
  for (Index axis = 0; axis < depth; ++axis) {
    at = at * shape[axis] + checked_index(tuple[axis], shape[axis]);
  }
  return at;
}

Kernel compile_scatter(const Signature& node, const Target& /*target*/) {
  const Index depth = node.in(1).shape.back();
  const Index count = product(node.in(1).shape, 0, node.in(1).rank() - 1);
  const Index slice_bytes =
      product(node.out().shape, depth, node.out().rank()) * node.out().element_bytes();
  return {.run = each_step(
              [type = node.out(), depth, count, slice_bytes](const Call& call, Index step) {
                auto* to = call.out<std::byte>(0, step);
                std::copy_n(call.in<std::byte>(0, step), type.bytes(), to);
                for (Index i = 0; i < count; ++i) {
                  const Index at = slice_at(call.in<Index>(1, step) + i * depth, type.shape, depth);
                  std::copy_n(call.in<std::byte>(2, step) + i * slice_bytes, slice_bytes,
                              to + at * slice_bytes);
                }
              }),
          .step_ns = cost::stream_ns(2 * node.out().bytes()) + cost::map_ns(count, 400)};
}

Values lower_scatter_nd(Site& op) {
  Builder& b = op.b;
  if (const auto reduction = op.get<std::string>("reduction", "none"); reduction != "none") {
    fail(ErrorCode::kUnsupported, "reduction {} is not supported", quote(reduction));
  }
  const TensorType data = b.type(op.input(0));
  const ValueId indices = indices_of(op);
  const Shape tuples = op.shape(1);
  const Index depth = tuples.empty() ? kAnyNumber : tuples.back();
  if (depth > data.rank() ||
      op.shape(2) != joined(without_axis(tuples, std::ssize(tuples) - 1),
                            Shape(data.shape.begin() + depth, data.shape.end()))) {
    fail(ErrorCode::kInvalidInput, "indices {} and updates {} do not fit data {}",
         to_string(tuples), to_string(op.shape(2)), to_string(data.shape));
  }
  expect_dtype(b, op.input(2), data.dtype);

  std::vector<Progression> runs;
  if (const auto known = b.constant_of(indices); known && depth > 0) {
    const std::span<const Index> all = known->values<Index>();
    Shape list;
    for (std::size_t i = 0; i < all.size(); i += depth)
      list.push_back(slice_at(&all[i], data.shape, depth));
    runs = progressions_in(list);
  }
  if (runs.empty()) {
    return {b.emit(OpaquePrimitive(compile_scatter), {op.input(0), indices, op.input(2)}, data)};
  }
  const Index inner = product(data.shape, depth, data.rank());
  std::vector<Move> moves{{0, {data.elements()}, 0, {1}, 0, {1}}};
  for (const Progression& run : runs) {
    moves.push_back({1,
                     {run.count, inner},
                     run.first * inner,
                     {inner, 1},
                     run.start * inner,
                     {run.stride * inner, 1}});
  }
  return {rearrange(b, {op.input(0), op.input(2)}, std::move(moves), data.shape)};
}

constexpr std::array kIndexingRows{OpDef{"Gather", 2, lower_gather, "axis"},
                                   OpDef{"ScatterND", 3, lower_scatter_nd, "reduction"}};

}  // namespace

std::span<const OpDef> indexing_operators() { return kIndexingRows; }

}  // namespace rondel::ops
