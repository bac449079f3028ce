// Operators that address elements through a tensor of indices.

#include <array>

#include "onnx/ops/op_table.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/cost.h"
#include "primitives/indexing.h"
#include "primitives/movement.h"
#include "primitives/plain.h"

namespace rondel::ops {
namespace {

Values lower_gather(OpContext& op) {
  return {gather(op.b, op.input(0), op.axis(0), op.indices(1))};
}

Values lower_gather_elements(OpContext& op) {
  return {gather_elements(op.b, op.input(0), op.axis(0), op.indices(1))};
}

Values lower_gather_nd(OpContext& op) {
  Builder& b = op.b;
  const Shape data = op.shape(0);
  const Shape tuples = op.shape(1);
  const auto shared = op.get<Index>("batch_dims", 0);
  if (shared < 0 || shared >= op.rank(1) || shared + tuples.back() > op.rank(0) ||
      !std::equal(tuples.begin(), tuples.begin() + shared, data.begin())) {
    fail(ErrorCode::kInvalidInput, "indices {} with batch_dims {} do not fit data {}",
         to_string(tuples), shared, to_string(data));
  }
  const Shape addressed(data.begin() + shared, data.begin() + shared + tuples.back());
  const Shape found = without_axis(tuples, op.rank(1) - 1);
  const auto run = [addressed, count = product(found),
                    each = product(found, shared, std::ssize(found)), slices = product(addressed),
                    depth = tuples.back()](const Call& call, Index step) {
    for (Index i = 0; i < count; ++i)
      call.out<Index>(0, step)[i] =
          i / each * slices + slice_at(call.in<Index>(0, step) + i * depth, addressed, depth);
  };
  const ValueId positions = b.emit(plain_primitive(run, cost::map_ns(product(found), 200)),
                                   {op.indices(1)}, {DType::kInt64, found});
  const Index leading = shared + tuples.back();
  const Shape rows = joined(Shape{product(data, 0, leading)}, {data.begin() + leading, data.end()});
  return {gather(b, reshape(b, op.input(0), rows), 0, positions)};
}

bool overwrites(const OpContext& op) { return op.get<std::string>("reduction", "none") == "none"; }

// With the node's reduction.
ValueId scatter(OpContext& op, ValueId data, ValueId tuples, ValueId updates) {
  using enum kernels::BinaryKind;
  constexpr int kMean = 5;
  Builder& b = op.b;
  const SymbolicType type = b.symbolic_type(data);
  expect_dtype(b, updates, type.dtype);
  const int reduction = op.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (reduction != kMean) {
    const auto combine =
        reduction == 0
            ? nullptr
            : combining_row(std::array{kAdd, kMul, kMin, kMax}[reduction - 1], type.dtype);
    return b.emit(Scatter(combine), {data, tuples, updates}, type);
  }
  const DType wide = roomy_type(type.dtype);
  const auto add_up = [&](ValueId start, ValueId terms) {
    return b.emit(Scatter(combining_row(kAdd, wide)),
                  {cast(b, start, wide), tuples, cast(b, terms, wide)}, {wide, type.shape});
  };
  ValueId sums = add_up(data, updates);
  const ValueId counts =
      add_up(expand(b, b.integer(1), type.shape), expand(b, b.integer(1), b.dims(updates)));
  if (kind_of(wide) != 'f') sums = subtract(b, sums, remainder(b, sums, counts));  // Rounds down.
  return cast(b, divide(b, sums, counts), type.dtype);
}

Values lower_scatter_elements(OpContext& op) {
  Builder& b = op.b;
  if (op.dims(2) != op.dims(1)) {
    fail(ErrorCode::kInvalidInput, "expected indices and updates of one shape, got {} and {}",
         to_string(op.shape(1)), to_string(op.shape(2)));
  }
  const ValueId positions = element_positions(b, op.input(0), op.axis(0), op.indices(1));
  const ValueId flat = reshape(b, op.input(0), {product(op.dims(0))});
  const ValueId tuples = reshape(b, positions, {product(op.dims(1)), 1});
  return {reshape(b, scatter(op, flat, tuples, op.input(2)), op.dims(0))};
}

Values lower_scatter_nd(OpContext& op) {
  Builder& b = op.b;
  const TensorType data = b.type(op.input(0));
  const ValueId indices = op.indices(1);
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
  // As moves, updates of one place would all get its gradient.
  if (const auto known = b.constant_of(indices);
      known && depth > 0 && overwrites(op) && !b.target().for_gradients) {
    const std::span<const Index> all = known->values<Index>();
    Shape list;
    for (std::size_t i = 0; i < all.size(); i += depth)
      list.push_back(slice_at(&all[i], data.shape, depth));
    runs = progressions_in(list);
  }
  if (runs.empty()) {
    return {scatter(op, op.input(0), indices, op.input(2))};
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

constexpr std::array kIndexingRows{
    OpDef{"Gather", 2, lower_gather, "axis"},
    OpDef{"GatherElements", 2, lower_gather_elements, "axis"},
    OpDef{"GatherND", 2, lower_gather_nd, "batch_dims"},
    OpDef{"Scatter", 3, lower_scatter_elements, "axis"},
    OpDef{"ScatterElements", 3, lower_scatter_elements, "axis reduction"},
    OpDef{"ScatterND", 3, lower_scatter_nd, "reduction"},
};

}  // namespace

std::span<const OpDef> indexing_operators() { return kIndexingRows; }

}  // namespace rondel::ops
