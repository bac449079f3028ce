#include "primitives/matmul.h"

#include <array>
#include <utility>

#include "primitives/arithmetic.h"
#include "primitives/backward.h"
#include "primitives/cast.h"
#include "primitives/matmul_kernel.h"
#include "primitives/movement.h"
#include "primitives/packed_input.h"
#include "primitives/plain.h"
#include "primitives/row_sums.h"

namespace rondel::ops {
namespace {

ValueId emit_linear(Builder& b, MatMul op, ValueId x, ValueId weights, ValueId bias) {
  op.b_is_transposed = true;
  const Shape shape = b.shape(weights);
  const Index columns =
      op.gates > 0 ? gate_layout(shape, op.gates, b.target().kernels.lanes).columns : shape[0];
  op.has_bias = bias != kAbsent;
  Values inputs = op.has_bias ? Values{x, weights, bias} : Values{x, weights};
  op.division = division_for(b, inputs);
  // A gradient would multiply the rows that were skipped by zero, which does not clear a NaN.
  op.has_mask =
      b.origin.mask != kAbsent && op.division.scheme == Scheme::kNone && !b.target().for_gradients;
  if (op.has_mask) inputs.push_back(b.origin.mask);
  return b.emit(op, std::move(inputs),
                {DType::kFloat32, with_extent(b.dims(x), b.rank(x) - 1, columns)});
}

}  // namespace

Kernel MatMul::compile(const Signature& node, const Target& target) const {
  return matmul_kernel(*this, node, target);
}

AxisUse MatMul::along(const Signature& node, int input, Index axis) const {
  if (input > 1 || division.selector_size > 0) return {};
  const Index from_end = node.in(input).rank() - axis;
  const Index kept = input == 0 || b_is_transposed ? 2 : 1;  // The rows of a, or the columns of b.
  if (from_end <= 2 && (from_end != kept || (input == 1 && (has_bias || gates > 0)))) return {};
  AxisUse use{AxisUse::Kind::kIndependent, std::vector(node.inputs(), AxisUse::kWhole),
              node.out().rank() - (from_end > 2 ? from_end : 2 - input),
              input == 1 || node.in(1).rank() > 2 || has_mask || division.scheme != Scheme::kNone};
  use.inputs[input] = axis;
  const Index other = node.in(1 - input).rank() - from_end;
  if (from_end > 2 && other >= 0 && node.in(1 - input).shape[other] != 1)
    use.inputs[1 - input] = other;
  if (has_mask) use.inputs.back() = 0;
  return use;
}

kernels::WeightLayout MatMul::layout(const Signature& node, Index lanes) const {
  if (gates > 0) return gate_layout(node.in(1).shape, gates, lanes);
  if (gates_in_depth > 0) return gate_layout(node.in(1).shape, gates_in_depth, lanes).transposed();
  const Index depth = node.in(0).shape.back();
  const Index columns = node.out().shape.back();
  return {depth, columns, b_is_transposed ? 1 : columns, b_is_transposed ? depth : 1};
}

std::vector<Packing> MatMul::packings(const Signature& node, const Target& target) const {
  if (product(batch_of(node.in(1))) != 1) return {};
  std::vector<Packing> all{{1, layout(node, target.kernels.lanes)}};
  if (has_bias) all.push_back({2, bias_layout(all[0].layout)});
  return all;
}

void MatMul::differentiate(Backward& d) const {
  Builder& b = d.b;
  if (product(batch_of(b.type(d.in(1)))) != 1) return differentiate_product(d, b_is_transposed);
  const ValueId dy = d.gradient();
  const kernels::WeightLayout columns = layout(d.signature(), b.target().kernels.lanes);
  if (d.wants(0)) {
    MatMul back;
    back.b_is_transposed = !b_is_transposed;
    back.gates_in_depth = gates;
    d.give(0, b.emit(back, {dy, d.in(1)}, b.type(d.in(0))));
  }
  if (d.wants(1))
    d.give(1, b_is_transposed ? outer_sum(b, dy, d.in(0), columns) : outer_sum(b, d.in(0), dy));
  if (has_bias && d.wants(2)) d.give(2, column_sum(b, dy, columns));
}

void differentiate_product(Backward& d, bool y_is_transposed) {
  Builder& b = d.b;
  const ValueId dy = d.gradient();
  const auto turned = [&](ValueId x) { return move_axis(b, x, b.rank(x) - 1, b.rank(x) - 2); };
  if (d.wants(0)) d.give(0, matmul(b, dy, d.in(1), !y_is_transposed));
  if (d.wants(1))
    d.give(1, y_is_transposed ? matmul(b, turned(dy), d.in(0)) : matmul(b, turned(d.in(0)), dy));
}

ValueId matmul(Builder& b, ValueId x, ValueId y, bool y_is_transposed) {
  const Dims left = b.dims(x);
  const Dims right = b.dims(y);
  const Index depth_axis = std::max<Index>(0, std::ssize(right) - (y_is_transposed ? 1 : 2));
  if (left.empty() || right.empty() || left.back() != right[depth_axis]) {
    fail(ErrorCode::kInvalidInput, "expected matrices that can be multiplied, got {} and {}{}",
         to_string(left), to_string(right), y_is_transposed ? " transposed" : "");
  }
  // A vector is a matrix of one row or column, which the result then lacks.
  const Dim depth = left.back();
  const Dim rows = left.size() == 1 ? 1 : *(left.end() - 2);
  const Dim columns = right.size() == 1 ? 1 : *(right.end() - (y_is_transposed ? 2 : 1));
  if (left.size() == 1) x = reshape(b, x, {1, depth});
  if (right.size() == 1) y = reshape(b, y, {depth, 1});
  const auto stack_of = [](const Dims& d) {
    return Dims(d.begin(), d.end() - std::min<Index>(2, std::ssize(d)));
  };
  const Dims stack = broadcast_shapes(stack_of(left), stack_of(right));
  Dims shape = stack;
  if (left.size() > 1) shape.push_back(rows);
  if (right.size() > 1) shape.push_back(columns);
  expect_dtype(b, y, b.dtype(x));
  if (b.dtype(x) != DType::kFloat32)
    return reshape(b, plain_product(b, x, y, y_is_transposed), std::move(shape));

  MatMul op;
  op.b_is_transposed = y_is_transposed;
  Values inputs{x, y};
  op.division = division_for(b, inputs);
  if (op.division.scheme != Scheme::kNone && product(stack_of(right)) > 1) {
    fail(ErrorCode::kInvalidArgument,
         "{} cannot apply: expected one matrix of weights, got shape {}",
         name_of(op.division.scheme), to_string(right));
  }
  const ValueId result =
      b.emit(op, std::move(inputs), {DType::kFloat32, joined(stack, {rows, columns})});
  return reshape(b, result, std::move(shape));
}

ValueId linear(Builder& b, ValueId x, ValueId weights, ValueId bias, Index gates) {
  if (b.dtype(x) != DType::kFloat32) return add(b, matmul(b, x, weights, true), bias);
  MatMul op;
  op.gates = gates;
  return emit_linear(b, op, x, weights, bias);
}

ValueId filter_windows(Builder& b, ValueId windows, ValueId filters, ValueId bias) {
  MatMul op;
  op.has_filters = true;
  return emit_linear(b, op, windows, filters, bias);
}

kernels::WeightLayout gate_layout(const Shape& weights, Index gates, Index lanes) {
  const Index units = weights[0] / gates;
  return {.depth = weights[1],
          .columns = gates * round_up(units, lanes),
          .depth_stride = 1,
          .column_stride = weights[1],
          .units = units,
          .gates = gates,
          .lanes = lanes};
}

}  // namespace rondel::ops
