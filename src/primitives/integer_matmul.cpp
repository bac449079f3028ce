#include <algorithm>
#include <array>

#include "primitives/cost.h"
#include "primitives/integer_matrix.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

// Takes x, the weights and then the terms. All rows of all steps are one product.
struct IntegerMatMul final : Primitive {
  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;
  [[nodiscard]] AxisUse along(const Signature& node, int input, Index axis) const override {
    return along_first_input(node, input, axis, axis + 1 < node.in(0).rank());
  }

  IntegerTerms terms;
  bool is_transposed = false;
  Index gates = 0;
};

class IntegerMatMulKernel {
 public:
  IntegerMatMulKernel(const IntegerMatMul& op, const Signature& node, const Target& target,
                      Kernel& kernel)
      : terms_(op.terms),
        weights_(node, target, 1,
                 IntegerMatrix::layout_of(node.in(1).shape, op.is_transposed, op.gates,
                                          target.kernels.lanes),
                 op.terms, kernel.scratch_bytes),
        flip_(node.in(0).dtype == DType::kInt8 ? kernels::kSignBit : 0),
        depth_(node.in(0).shape.back()),
        columns_(node.out().shape.back()),
        rows_(node.out().elements() / columns_),
        band_rows_(std::clamp<Index>(kBandBytes / weights_.row_bytes() / kTileRows * kTileRows,
                                     kTileRows, kMaxBandRows)),
        bands_offset_(kernel.scratch_bytes) {
    kernel.scratch_bytes += target.threads * band_rows_ * weights_.row_bytes();
    kernel.step_ns = weights_.row_ns() * static_cast<double>(rows_);
    kernel.call_ns = weights_.fetch_ns();
    kernel.max_parts = std::max(panels(), rows_ / kTileRows);
  }

  void operator()(const Call& call) const noexcept {
    const Index steps = weights_.varies_by_step(call) ? 1 : call.steps;
    const Sharing shares = sharing(steps, call.threads);
    const bool by_rows = shares.scheme == Scheme::kSplitByBatch;
    for (Index step = 0; step < call.steps; step += steps) {
      const std::byte* packed = weights_.packed(call, step);
      sched::run_parts(shares.parts, [&](int part) {
        const Range rows =
            by_rows ? share_of(steps * rows_, part, shares.parts) : Range{0, steps * rows_};
        const Range columns =
            by_rows ? Range{0, columns_}
                    : share_of(columns_, part, shares.parts, weights_.kernels().panel());
        std::byte* band = call.scratch + bands_offset_ + part * band_rows_ * weights_.row_bytes();
        const Index bands = ceil_div(rows.size(), band_rows_);
        for (Index i = 0; i < bands; ++i) {
          const Range own = share_of(rows.size(), i, bands, kTileRows);
          run_band(call, step, packed, band, {rows.begin + own.begin, rows.begin + own.end},
                   columns);
        }
      });
    }
  }

  // Each thread reads all of the operand that is not divided, so the larger one is.
  [[nodiscard]] Sharing sharing(Index steps, int threads) const noexcept {
    const Index rows = steps * rows_;
    const bool by_rows = rows > columns_ || rows / kTileRows > 8 * panels();
    const double total_ns =
        std::max(weights_.fetch_ns(), weights_.row_ns() * static_cast<double>(rows));
    const Index most = by_rows ? ceil_div(rows, kTileRows) : panels();
    return {by_rows ? Scheme::kSplitByBatch : Scheme::kShardByNumber,
            cost::parts_for(total_ns, std::min<Index>(threads, most))};
  }

 private:
  static constexpr Index kTileRows = kernels::IntegerTile::kMaxRows;
  // A band of staged rows stays in L2 while the weights stream past it.
  static constexpr Index kBandBytes = 96 << 10;
  static constexpr Index kMaxBandRows = 20 * kTileRows;

  [[nodiscard]] Index panels() const noexcept {
    return ceil_div(columns_, weights_.kernels().panel());
  }

  // The rows are counted through the steps from `first_step` on.
  void run_band(const Call& call, Index first_step, const std::byte* packed, std::byte* band,
                Range rows, Range columns) const noexcept {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only the rows in use are set.
    std::array<StagedRow, kMaxBandRows> staged;
    for (Index i = 0; i < rows.size(); ++i) {
      const Index step = first_step + (rows.begin + i) / rows_;
      const Index row = (rows.begin + i) % rows_;
      staged[i] = weights_.stage(call.in<std::uint8_t>(0, step) + row * depth_, flip_,
                                 terms_.x_zero_at(call, step), terms_.x_scale_at(call, step),
                                 band + i * weights_.row_bytes(),
                                 call.out<std::byte>(0, step) + row * columns_ * kFloatBytes);
    }
    weights_.multiply(call, first_step, packed, band, std::span(staged).first(rows.size()), columns,
                      (call.position + first_step) % 2 == 1);
  }

  IntegerTerms terms_;
  IntegerMatrix weights_;
  std::uint8_t flip_;
  Index depth_;
  Index columns_;
  Index rows_;  // In one step.
  Index band_rows_;
  Index bands_offset_;  // In the scratch, which has a band for each thread.
};

Kernel IntegerMatMul::compile(const Signature& node, const Target& target) const {
  Kernel kernel;
  const auto product = std::make_shared<const IntegerMatMulKernel>(*this, node, target, kernel);
  kernel.run = [product](const Call& call) { (*product)(call); };
  kernel.sharing = [product](Index steps, int threads) { return product->sharing(steps, threads); };
  return kernel;
}

}  // namespace

ValueId integer_matmul(Builder& b, const IntegerProduct& product, bool is_transposed, Index gates) {
  const ValueId x = product.x.levels;
  const TensorType weights = b.type(product.weights.levels);
  Values inputs{x, product.weights.levels};
  IntegerMatMul op;
  op.terms = IntegerTerms::append(b, product, weights.shape[is_transposed ? 0 : 1], gates,
                                  IntegerMatrix::zero_shift(weights.dtype), inputs);
  op.is_transposed = is_transposed;
  op.gates = gates;
  const Index columns =
      IntegerMatrix::layout_of(weights.shape, is_transposed, gates, b.target().kernels.lanes)
          .columns;
  return b.emit(op, std::move(inputs),
                {product.result_type(), with_extent(b.dims(x), b.rank(x) - 1, columns)});
}

}  // namespace rondel::ops
