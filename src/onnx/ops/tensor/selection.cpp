// Operators that keep, drop or reorder elements by a mask or by their position.
#include <array>
#include <utility>

#include "onnx/ops/op_table.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/cost.h"
#include "primitives/count_up.h"
#include "primitives/indexing.h"
#include "primitives/movement.h"
#include "primitives/plain.h"
#include "primitives/reduction.h"

namespace rondel::ops {
namespace {

// The flat positions of the elements that are not zero. A probe counts them first.
ValueId positions_of_nonzero(Builder& b, ValueId x) {
  const ValueId mask = cast(b, reshape(b, x, {product(b.dims(x))}), DType::kBool);
  const ValueId is_set = where(b, mask, b.integer(1), b.integer(0));
  const Dim count = b.known_dims(reduce_sum(b, is_set, {true}))[0];
  const auto compile = [](const Signature& node, const Target& /*target*/) {
    const Index size = node.in(0).elements();
    const auto run = [size, wanted = node.out().elements()](const Call& call, Index step) {
      auto* to = call.out<Index>(0, step);
      Index found = 0;
      for (Index i = 0; i < size && found < wanted; ++i) {
        if (call.in<std::uint8_t>(0, step)[i] != 0) to[found++] = i;
      }
      if (found < wanted)
        fail(ErrorCode::kInvalidInput, "its input changed when it was computed again");
    };
    return Kernel{.run = each_step(run), .step_ns = cost::map_ns(size, 48)};
  };
  return b.emit(OpaquePrimitive(compile), {mask}, {DType::kInt64, {count}});
}

Values lower_non_zero(OpContext& op) {
  Builder& b = op.b;
  const ValueId flat = positions_of_nonzero(b, op.input(0));
  const Dims shape = op.dims(0);
  Dims strides;
  while (strides.size() < shape.size())
    strides.push_back(product(shape, std::ssize(strides) + 1, std::ssize(shape)));
  const auto column = [&](const Dims& values) {
    return reshape(b, b.integers(values), {std::ssize(values), 1});
  };
  return {remainder(b, divide(b, flat, column(strides)), column(shape))};
}

Values lower_compress(OpContext& op) {
  Builder& b = op.b;
  expect_dtype(b, op.input(1), DType::kBool);
  const ValueId kept = positions_of_nonzero(b, op.input(1));
  if (op.find<Index>("axis") != nullptr) return {gather(b, op.input(0), op.axis(0), kept)};
  return {gather(b, reshape(b, op.input(0), {product(op.dims(0))}), 0, kept)};
}

Values lower_one_hot(OpContext& op) {
  Builder& b = op.b;
  const Index depth =
      b.known(cast(b, only_element(b, op.input(1)), DType::kInt64)).values<Index>()[0];
  if (depth < 0 || op.shape(2) != Shape{2}) {
    fail(ErrorCode::kInvalidInput,
         "expected a depth of 0 or more and two values, got {} and shape {}", depth,
         to_string(op.shape(2)));
  }
  const Index axis = normal_axis(op.get<Index>("axis", -1), op.rank(0) + 1);
  const ValueId given =
      reshape(b, cast(b, op.input(0), DType::kInt64), with_axis(op.dims(0), axis, 1));
  const ValueId hot =
      where(b, less(b, given, b.integer(0)), add(b, given, b.integer(depth)), given);
  const ValueId all = reshape(b, count_up(b, depth), with_axis(Shape(op.rank(0), 1), axis, depth));
  return {where(b, equal(b, hot, all), select(b, op.input(2), 1), select(b, op.input(2), 0))};
}

// For the last two axes of the first input: the number of each column, and for each row the column
// that diagonal k crosses.
std::pair<ValueId, ValueId> columns_and_diagonal(OpContext& op, ValueId k) {
  Builder& b = op.b;
  const Dim rows = op.dims(0)[normal_axis(-2, op.rank(0))];
  const ValueId bounded = minimum(b, k, b.integer(Index{1} << 62));  // So that no sum wraps.
  return {count_up(b, op.dims(0).back()),
          reshape(b, add(b, count_up(b, rows), bounded), {rows, 1})};
}

Values lower_trilu(OpContext& op) {
  Builder& b = op.b;
  const ValueId k = op.has(1) ? only_element(b, op.indices(1)) : b.integer(0);
  const auto [columns, diagonal] = columns_and_diagonal(op, k);
  const ValueId dropped =
      op.flag("upper", true) ? less(b, columns, diagonal) : less(b, diagonal, columns);
  return {where(b, dropped, like(b, op.input(0), 0), op.input(0))};
}

Values lower_eye_like(OpContext& op) {
  if (op.rank(0) != 2)
    fail(ErrorCode::kInvalidInput, "expected a matrix, got shape {}", to_string(op.shape(0)));
  const auto [columns, diagonal] = columns_and_diagonal(op, op.b.integer(op.get<Index>("k", 0)));
  const ValueId is_one = equal(op.b, columns, diagonal);
  return {cast(op.b, is_one, dtype_attribute(op, "dtype", op.b.dtype(op.input(0))))};
}

Values lower_reverse_sequence(OpContext& op) {
  Builder& b = op.b;
  const auto time = op.get<Index>("time_axis", 0);
  const auto batch = op.get<Index>("batch_axis", 1);
  const Dims shape = op.dims(0);
  if (shape.size() < 2 || std::min(time, batch) != 0 || std::max(time, batch) != 1 ||
      op.dims(1) != Dims{shape[batch]}) {
    fail(ErrorCode::kInvalidInput,
         "expected time and batch on axes 0 and 1 and a length for each row, got axes {} and {}, "
         "and shapes {} and {}",
         time, batch, to_string(shape), to_string(op.shape(1)));
  }
  const ValueId lengths = op.indices(1);
  if (const auto fill = b.fill_of(lengths); fill && *fill == shape[time])
    return {reverse(b, op.input(0), time)};
  const auto compile = [=](const Signature& node, const Target& /*target*/) {
    const Index steps = node.out().shape[time];
    const Index rows = node.out().shape[batch];
    const auto find_sources = [=, strides = dense_strides(node.out().shape)](const Call& call,
                                                                             Index step) {
      for (Index row = 0; row < rows; ++row) {
        const Index length = call.in<Index>(0, step)[row];
        if (length < 0 || length > steps)
          fail(ErrorCode::kInvalidInput, "expected sequence_lens from 0 to {}, got {}", steps,
               length);
        const auto place = [&](Index t) { return row * strides[batch] + t * strides[time]; };
        for (Index t = 0; t < steps; ++t)
          call.out<Index>(0, step)[place(t)] = place(t < length ? length - 1 - t : t);
      }
    };
    return Kernel{.run = each_step(find_sources), .step_ns = cost::map_ns(steps * rows, 48)};
  };
  const ValueId sources =
      b.emit(OpaquePrimitive(compile), {lengths}, {DType::kInt64, {shape[0], shape[1]}});
  return {gather(
      b, reshape(b, op.input(0), with_extent(without_axis(shape, 0), 0, shape[0] * shape[1])), 0,
      sources)};
}

constexpr std::array kSelectionRows{
    OpDef{"Compress", 2, lower_compress, "axis"},
    OpDef{"EyeLike", 1, lower_eye_like, "dtype k"},
    OpDef{"NonZero", 1, lower_non_zero},
    OpDef{"OneHot", 3, lower_one_hot, "axis"},
    OpDef{"ReverseSequence", 2, lower_reverse_sequence, "batch_axis time_axis"},
    OpDef{"Trilu", 2, lower_trilu, "upper"},
};

}  // namespace

std::span<const OpDef> selection_operators() { return kSelectionRows; }

}  // namespace rondel::ops
