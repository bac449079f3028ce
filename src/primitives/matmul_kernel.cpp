#include "primitives/matmul_kernel.h"

#include <algorithm>
#include <array>
#include <utility>

#include "primitives/cost.h"
#include "primitives/nest.h"
#include "primitives/packed_input.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

kernels::Precision wanted_precision(const MatMul& op, const Signature& node, const Target& target) {
  using kernels::Precision;
  // A product of two constants is done once, so it has nothing to gain from narrow weights.
  if (node.constant(0) != nullptr && op.gates == 0) return Precision::kFp32;
  return op.has_filters && target.precision == Precision::kInt8IfEven ? Precision::kF16
                                                                      : target.precision;
}

class MatMulKernel {
 public:
  MatMulKernel(const MatMul& op, const Signature& node, const Target& target, Kernel& kernel)
      : kernels_(&target.kernels),
        activation_(op.activation),
        division_(op.division),
        has_mask_(op.has_mask),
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
    const kernels::WeightLayout layout = op.layout(node, kernels_->lanes);
    weights_ = PackedInput(node, target, 1, layout, matrices, kernel.scratch_bytes,
                           wanted_precision(op, node, target));
    gemm_ = kernels_->gemm_for(weights_.precision());
    if (division_.scheme != Scheme::kNone) {
      divided_rows_ = node.in(0).shape[division_.axis];
      rows_within_ = product(node.in(0).shape, division_.axis + 1, node.in(0).rank() - 1);
      kernel.is_divided = true;
    }
    if (op.has_bias) {
      bias_ = PackedInput(node, target, 2, bias_layout(layout), 1, kernel.scratch_bytes);
    }
    kernel.packed_inputs = weights_.packed_bit() | bias_.packed_bit();
    Index lanes_a_row = (depth_ + 4) * round_up(columns_, kernels_->panel());
    // Not where the columns could be a length that differs between calls.
    const float* weights = weights_.constant_floats();
    const bool is_fed_column = node.constant(1) == nullptr && columns_ == 1;
    if ((is_fed_column || (weights != nullptr && columns_ <= kernels::kMaxDotColumns)) &&
        depth_ <= kernels::kMaxDotDepth) {
      gemm_ = kernels_->gemm_dots;
      lanes_a_row = (depth_ + 8 * kernels_->lanes) * columns_;
    } else if (weights != nullptr && op.gates > 0 && matrices == 1 && !has_mask_ &&
               !kernel.is_divided && activation_.kind == kernels::UnaryKind::kIdentity &&
               (!op.has_bias || bias_.constant_floats() != nullptr)) {
      kernel.product = {weights, bias_.constant_floats(), depth_, columns_, rows_};
    }
    if (node.constant(1) == nullptr && !node.is_packed(1) && layout.units == 0 &&
        gemm_ != kernels_->gemm_dots) {
      fed_layout_ = layout;
    }
    row_ns_ = cost::product_ns(lanes_a_row, kernels_->lanes, weights_.precision());
    fetch_ns_ = cost::stream_ns(weights_.matrix_bytes());
    const Index all_rows = node.out().elements() / columns_;
    kernel.step_ns = row_ns_ * static_cast<double>(all_rows);
    kernel.call_ns = fetch_ns_ * static_cast<double>(matrices);
    kernel.max_parts = std::max(ceil_div(columns_, kernels_->panel()), rows_ / kTileRows);
  }

  void operator()(const Call& call) const noexcept {
    const bool varies = weights_.varies_by_step(call) || bias_.varies_by_step(call) ||
                        division_.varies_by_step(call, last_input_);
    const Index steps = varies ? 1 : call.steps;
    const bool is_unpacked = fed_layout_ && rows_ * steps <= kMaxUnpackedRows;
    const Index matrix_bytes =
        is_unpacked ? depth_ * columns_ * kFloatBytes : weights_.matrix_bytes();
    for (Index step = 0; step < call.steps; step += steps) {
      const kernels::Gemm first{
          .a = {call.in<float>(0, step), depth_},
          .weights = is_unpacked ? call.in<std::byte>(1, step) : weights_.get(call, step),
          .bias = bias_.floats(call, step),
          .c = {call.out<float>(0, step), columns_},
          .rows = rows_,
          .depth = depth_,
          .columns = {0, columns_},
          .backwards = (call.position + step) % 2 == 1,
          .depth_stride = is_unpacked ? fed_layout_->depth_stride : 0,
          .column_stride = is_unpacked ? fed_layout_->column_stride : 0};
      if (division_.scheme != Scheme::kNone) {
        run_divided(first, call, {step, step + steps});
        continue;
      }
      if (has_mask_) {
        run_live_rows(first, call, {step, step + steps});
        continue;
      }
      if (!batches_) {
        run_steps(first, call, steps, call.threads);
        continue;
      }
      batches_->for_each_element([&](const Nest::Offsets& at) {
        kernels::Gemm gemm = first;
        gemm.a.data += at[0] * rows_ * depth_;
        gemm.weights = static_cast<const std::byte*>(first.weights) + at[1] * matrix_bytes;
        gemm.c.data += at[2] * rows_ * columns_;
        run_steps(gemm, call, steps, call.threads);
      });
    }
  }

  [[nodiscard]] Sharing sharing(Index steps, int threads) const noexcept {
    if (division_.scheme != Scheme::kNone) return {division_.scheme, division_.count};
    Sharing chosen = share(rows_ * steps, 1, threads);
    if (chosen.scheme == Scheme::kSplitByBatch && steps > 1) chosen.scheme = Scheme::kSplitByLength;
    return chosen;
  }

 private:
  static constexpr Index kTileRows = 6;
  static constexpr Index kMaxUnpackedRows = 2;

  // For `repeats` products of that many rows. Each thread reads all of the operand that is not
  // divided, so the larger one is.
  [[nodiscard]] Sharing share(Index rows, Index repeats, int threads) const noexcept {
    if (threads == 1) return {};
    const bool by_rows = rows > columns_;
    const Index most = by_rows ? ceil_div(rows, kTileRows) : ceil_div(columns_, kernels_->panel());
    const double total_ns = std::max(fetch_ns_, row_ns_ * static_cast<double>(rows * repeats));
    return {by_rows ? Scheme::kSplitByBatch : Scheme::kShardByNumber,
            cost::parts_for(total_ns, std::min<Index>(threads, most))};
  }

  [[nodiscard]] int pieces_of(Sharing sharing, Index rows, Index repeats) const noexcept {
    // Every piece of an 8-bit product would round the same rows again.
    if (rounds_rows(weights_.precision())) return sharing.parts;
    const Index most =
        sharing.scheme == Scheme::kSplitByBatch ? rows / kTileRows : columns_ / kernels_->panel();
    return cost::pieces_for(row_ns_ * static_cast<double>(rows * repeats), sharing.parts,
                            std::min<Index>(most, sched::kMaxThreads));
  }

  // The live rows of all the steps go through the weights together.
  void run_live_rows(kernels::Gemm gemm, const Call& call, Range steps) const noexcept {
    std::array<kernels::RowPlace, 40 * kTileRows>
        places;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    gemm.places = places.data();
    gemm.rows = 0;
    for (Index step = 0; step < steps.size(); ++step) {
      const auto* live = call.in<std::uint8_t>(last_input_, steps.begin + step);
      for (Index row = 0; row < rows_; ++row) {
        if (live[row] == 0) continue;
        places[gemm.rows++] = {step * step_floats(call.inputs[0]) + row * depth_,
                               step * step_floats(call.outputs[0]) + row * columns_};
        if (gemm.rows < std::ssize(places)) continue;
        run_shared(gemm, 1, {}, call.threads);
        gemm.rows = 0;
      }
    }
    if (gemm.rows > 0) run_shared(gemm, 1, {}, call.threads);
  }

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
    run_shared(gemm, steps, {a_next, c_next}, threads);
  }

  // `repeats` products, each `next` further on than the one before.
  void run_shared(const kernels::Gemm& gemm, Index repeats, kernels::RowPlace next,
                  int threads) const noexcept {
    const Sharing sharing = share(gemm.rows, repeats, threads);
    const int pieces = sharing.parts == 1 ? 1 : pieces_of(sharing, gemm.rows, repeats);
    const auto run_piece = [&](int part) {
      kernels::Gemm own = gemm;
      if (sharing.parts > 1 && sharing.scheme == Scheme::kSplitByBatch) {
        const Range rows = share_of(gemm.rows, part, pieces, kTileRows);
        own.rows = rows.size();
        if (own.places != nullptr) {
          own.places += rows.begin;
        } else {
          own.a.data += rows.begin * own.a.stride;
          own.c.data += rows.begin * own.c.stride;
        }
      } else if (sharing.parts > 1) {
        own.columns = share_of(columns_, part, pieces, kernels_->panel());
      }
      for (Index i = 0; i < repeats; ++i, own.a.data += next.a, own.c.data += next.c) {
        (own.column_stride != 0 ? kernels_->gemm_unpacked : gemm_)(own);
        if (activation_.kind == kernels::UnaryKind::kIdentity) continue;
        float* written = own.c.data + own.columns.begin;
        kernels_->unary(activation_, {written, own.c.stride}, {written, own.c.stride}, own.rows,
                        own.columns.size());
      }
    };
    sched::run_parts(pieces, run_piece, sharing.parts);
  }

  const kernels::Kernels* kernels_;
  kernels::GemmFunction gemm_ = nullptr;
  kernels::Unary activation_;
  Division division_;
  bool has_mask_;
  int last_input_;
  Index divided_rows_ = 0;  // The extent of the axis that is divided,
  Index rows_within_ = 0;   // and the rows in one step along it.
  Index depth_;
  Index columns_;
  Index rows_ = 0;
  std::optional<Nest> batches_;  // Over a, b and c, in whole matrices, if there are several b.
  PackedInput weights_;
  PackedInput bias_;
  std::optional<kernels::WeightLayout> fed_layout_;  // Set if b can be read where it lies.
  double row_ns_ = 0;
  double fetch_ns_ = 0;
};

}  // namespace

Shape batch_of(const TensorType& matrices) {
  return {matrices.shape.begin(), matrices.shape.end() - std::min<Index>(2, matrices.rank())};
}

Kernel matmul_kernel(const MatMul& op, const Signature& node, const Target& target) {
  Kernel kernel;
  const auto product = std::make_shared<const MatMulKernel>(op, node, target, kernel);
  kernel.run = [product](const Call& call) { (*product)(call); };
  kernel.sharing = [product](Index steps, int threads) { return product->sharing(steps, threads); };
  return kernel;
}

}  // namespace rondel::ops
