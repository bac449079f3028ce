#include "ops/matmul.h"

#include <array>
#include <utility>

#include "ops/arithmetic.h"
#include "ops/cast.h"
#include "ops/cost.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/nest.h"
#include "ops/op_table.h"
#include "ops/packed_input.h"
#include "ops/plain.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

Shape batch_of(const TensorType& matrices) {
  return {matrices.shape.begin(), matrices.shape.end() - std::min<Index>(2, matrices.rank())};
}

class MatMulKernel {
 public:
  MatMulKernel(const MatMul& op, const Signature& node, const Target& target, Kernel& kernel)
      : kernels_(&target.kernels),
        activation_(op.activation),
        division_(op.division),
        last_input_(node.inputs() - 1),
        depth_(node.in(0).shape.back()),
        columns_(node.out().shape.back()) {
    const Shape b_batch = batch_of(node.in(1));
    const Index matrices = product(b_batch);
    rows_ = matrices == 1 ? node.out().elements() / columns_ : *(node.out().shape.end() - 2);
    if (matrices > 1) {
      const Shape batch = batch_of(node.out());
      batches_.emplace(batch, std::vector{broadcast_strides(batch_of(node.in(0)), batch),
                                          broadcast_strides(b_batch, batch), dense_strides(batch)});
    }
    const kernels::WeightLayout layout =
        op.gates > 0 ? gate_layout(node.in(1).shape, op.gates, kernels_->lanes)
                     : kernels::WeightLayout{depth_, columns_, op.b_is_transposed ? 1 : columns_,
                                             op.b_is_transposed ? depth_ : 1};
    weights_ = PackedInput(node, target, 1, layout, matrices, kernel.scratch_bytes);
    if (division_.scheme != Scheme::kNone) {
      divided_rows_ = node.in(0).shape[division_.axis];
      rows_within_ = product(node.in(0).shape, division_.axis + 1, node.in(0).rank() - 1);
      kernel.is_divided = true;
    }
    if (op.has_bias) {
      bias_ = PackedInput(node, target, 2, bias_layout(layout), 1, kernel.scratch_bytes);
    }
    row_ns_ = cost::multiply_add_ns((depth_ + 4) * round_up(columns_, kernels_->panel()),
                                    kernels_->lanes);
    fetch_ns_ = cost::stream_ns(weights_.matrix_floats() * kFloatBytes);
    const Index all_rows = node.out().elements() / columns_;
    kernel.step_ns = row_ns_ * static_cast<double>(all_rows);
    kernel.call_ns = fetch_ns_ * static_cast<double>(matrices);
    kernel.most_parts = std::max(ceil_div(columns_, kernels_->panel()), rows_ / kTileRows);
  }

  void operator()(const Call& call) const noexcept {
    const bool varies = weights_.varies_by_step(call) || bias_.varies_by_step(call) ||
                        division_.varies_by_step(call, last_input_);
    const Index steps = varies ? 1 : call.steps;
    for (Index step = 0; step < call.steps; step += steps) {
      const kernels::Gemm first{.a = {call.in<float>(0, step), depth_},
                                .weights = weights_.get(call, step),
                                .bias = bias_.get(call, step),
                                .c = {call.out<float>(0, step), columns_},
                                .rows = rows_,
                                .depth = depth_,
                                .columns = {0, columns_},
                                .backwards = (call.position + step) % 2 == 1};
      if (division_.scheme != Scheme::kNone) {
        run_divided(first, call, {step, step + steps});
        continue;
      }
      if (!batches_) {
        run_steps(first, call, steps, call.threads);
        continue;
      }
      batches_->for_each_element([&](const Nest::Offsets& at) {
        kernels::Gemm gemm = first;
        gemm.a.data += at[0] * rows_ * depth_;
        gemm.weights += at[1] * weights_.matrix_floats();
        gemm.c.data += at[2] * rows_ * columns_;
        run_steps(gemm, call, steps, call.threads);
      });
    }
  }

 private:
  static constexpr Index kTileRows = 6;

  void run_divided(const kernels::Gemm& whole, const Call& call, Range steps) const noexcept {
    const auto run_part = [&](int part) {
      kernels::Gemm own = whole;
      if (division_.scheme == Scheme::kShardByNumber) {
        own.columns = share_of(columns_, part, division_.count, kernels_->panel());
        if (own.columns.size() > 0) run_steps(own, call, steps.size(), 1);
        return;
      }
      division_.for_each_run(divided_rows_, call, last_input_, steps.begin, part, [&](Range run) {
        own.rows = run.size() * rows_within_;
        for (Index row = run.begin * rows_within_; row < rows_;
             row += divided_rows_ * rows_within_) {
          own.a.data = whole.a.data + row * depth_;
          own.c.data = whole.c.data + row * columns_;
          run_steps(own, call, steps.size(), 1);
        }
      });
    };
    sched::run_parts(division_.count, run_part, call.threads);
  }

  // Folds the steps into as few products as their strides allow.
  void run_steps(kernels::Gemm gemm, const Call& call, Index steps, int threads) const noexcept {
    Index a_next = step_floats(call.inputs[0]);
    Index c_next = step_floats(call.outputs[0]);
    if (a_next == gemm.rows * depth_ && c_next == gemm.rows * columns_) {
      gemm.rows *= std::exchange(steps, 1);
    } else if (steps > gemm.rows) {
      std::swap(gemm.rows, steps);
      std::swap(gemm.a.stride, a_next);
      std::swap(gemm.c.stride, c_next);
    }
    const double total_ns = std::max(fetch_ns_, row_ns_ * static_cast<double>(gemm.rows * steps));
    // Each thread reads all of the operand that is not divided, so divide the larger.
    const bool by_rows = gemm.rows > columns_;
    const Index unit = by_rows ? kTileRows : kernels_->panel();
    const Index extent = by_rows ? gemm.rows : columns_;
    const int parts =
        threads == 1 ? 1
                     : cost::parts_for(total_ns, std::min<Index>(threads, ceil_div(extent, unit)));
    sched::run_parts(parts, [&](int part) {
      kernels::Gemm own = gemm;
      if (parts > 1 && by_rows) {
        const Range share = share_of(extent, part, parts, unit);
        own.a.data += share.begin * own.a.stride;
        own.c.data += share.begin * own.c.stride;
        own.rows = share.size();
      } else if (parts > 1) {
        own.columns = share_of(extent, part, parts, unit);
      }
      for (Index i = 0; i < steps; ++i, own.a.data += a_next, own.c.data += c_next) {
        kernels_->gemm(own);
        if (activation_.kind == kernels::UnaryKind::kIdentity) continue;
        float* written = own.c.data + own.columns.begin;
        kernels_->unary(activation_, {written, own.c.stride}, {written, own.c.stride}, own.rows,
                        own.columns.size());
      }
    });
  }

  const kernels::Kernels* kernels_;
  kernels::Unary activation_;
  Division division_;
  int last_input_;
  Index divided_rows_ = 0;  // The extent of the axis that is divided,
  Index rows_within_ = 0;   // and the rows in one step along it.
  Index depth_;
  Index columns_;
  Index rows_ = 0;
  std::optional<Nest> batches_;  // Over a, b and c, in whole matrices, if there are several b.
  PackedInput weights_;
  PackedInput bias_;
  double row_ns_ = 0;
  double fetch_ns_ = 0;
};

Values lower_matmul(Site& op) { return {matmul(op.b, op.input(0), op.input(1))}; }

Values lower_gemm(Site& op) {
  Builder& b = op.b;
  ValueId x = op.input(0);
  if (op.rank(1) != 2) {
    fail(ErrorCode::kInvalidInput, "expected a matrix for B, got shape {}", to_string(op.shape(1)));
  }
  if (op.flag("transA") && op.rank(0) > 1) x = move_axis(b, x, op.rank(0) - 1, op.rank(0) - 2);
  const auto scaled = [&](ValueId value, const char* attribute) {
    const auto factor = op.get<float>(attribute, 1);
    return factor == 1 ? value : multiply(b, value, like(b, value, factor));
  };
  const ValueId y = scaled(matmul(b, x, op.input(1), op.flag("transB")), "alpha");
  if (!op.has(2) || op.get<float>("beta", 1) == 0) return {y};
  (void)expand(b, op.input(2), b.shape(y));  // Only C may broadcast.
  return {add(b, y, scaled(op.input(2), "beta"))};
}

constexpr std::array kMatmulRows{OpDef{"Gemm", 3, lower_gemm, "alpha beta transA transB"},
                                 OpDef{"MatMul", 2, lower_matmul}};

}  // namespace

Kernel MatMul::compile(const Signature& node, const Target& target) const {
  Kernel kernel;
  kernel.run = MatMulKernel(*this, node, target, kernel);
  return kernel;
}

std::optional<SliceAxes> MatMul::slice_along(const Signature& node, int input, Index axis) const {
  return slice_first_input(
      node, input, axis,
      division.scheme == Scheme::kNone && node.in(1).rank() == 2 && axis + 1 < node.in(0).rank());
}

ValueId matmul(Builder& b, ValueId x, ValueId y, bool y_is_transposed) {
  const TensorType left = b.type(x);
  const TensorType right = b.type(y);
  const Index depth_axis = std::max<Index>(0, right.rank() - (y_is_transposed ? 1 : 2));
  if (left.rank() == 0 || right.rank() == 0 || left.shape.back() != right.shape[depth_axis]) {
    fail(ErrorCode::kInvalidInput, "expected matrices that can be multiplied, got {} and {}{}",
         to_string(left.shape), to_string(right.shape), y_is_transposed ? " transposed" : "");
  }
  // A vector is a matrix of one row or column, which the result then lacks.
  const Index depth = left.shape.back();
  const Index rows = left.rank() == 1 ? 1 : *(left.shape.end() - 2);
  const Index columns = right.rank() == 1 ? 1 : *(right.shape.end() - (y_is_transposed ? 2 : 1));
  if (left.rank() == 1) x = reshape(b, x, {1, depth});
  if (right.rank() == 1) y = reshape(b, y, {depth, 1});
  Shape shape = broadcast_shapes(batch_of(left), batch_of(right));
  if (left.dtype != DType::kFloat32) {
    if (left.rank() > 1) shape.push_back(rows);
    if (right.rank() > 1) shape.push_back(columns);
    return reshape(b, plain_product(b, x, y, y_is_transposed), std::move(shape));
  }
  expect_dtype(b, y, DType::kFloat32);
  MatMul op;
  op.b_is_transposed = y_is_transposed;
  Values inputs{x, y};
  op.division = division_for(b, inputs);
  if (op.division.scheme != Scheme::kNone && product(batch_of(right)) > 1) {
    fail(ErrorCode::kInvalidArgument,
         "{} cannot apply: expected one matrix of weights, got shape {}",
         name_of(op.division.scheme), to_string(right.shape));
  }
  const ValueId result =
      b.emit(op, std::move(inputs), {DType::kFloat32, joined(shape, {rows, columns})});
  if (left.rank() > 1) shape.push_back(rows);
  if (right.rank() > 1) shape.push_back(columns);
  return reshape(b, result, std::move(shape));
}

ValueId linear(Builder& b, ValueId x, ValueId weights, ValueId bias, Index gates) {
  if (b.dtype(x) != DType::kFloat32) return add(b, matmul(b, x, weights, true), bias);
  MatMul op;
  op.b_is_transposed = true;
  op.gates = gates;
  const Shape shape = b.shape(weights);
  const Index columns =
      gates > 0 ? gate_layout(shape, gates, b.target().kernels.lanes).columns : shape[0];
  op.has_bias = bias != kAbsent;
  Values inputs = op.has_bias ? Values{x, weights, bias} : Values{x, weights};
  op.division = division_for(b, inputs);
  return b.emit(op, std::move(inputs),
                {DType::kFloat32, with_extent(b.shape(x), b.rank(x) - 1, columns)});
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

std::span<const OpDef> matmul_operators() { return kMatmulRows; }

}  // namespace rondel::ops
