#include <algorithm>

#include "base/memory.h"
#include "primitives/cost.h"
#include "primitives/integer_matrix.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

constexpr Index kLstmGates = kernels::gate_count(kernels::CellKind::kLstm);

// Takes the projection, h, c, the weights and then the terms. Gives the next h and c.
struct IntegerCell final : Primitive {
  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;

  IntegerTerms terms;
};

class IntegerCellKernel {
 public:
  IntegerCellKernel(const IntegerCell& op, const Signature& node, const Target& target,
                    Kernel& kernel)
      : floats_(&target.kernels),
        weights_(node, target, 3,
                 IntegerMatrix::layout_of(node.in(3).shape, false, kLstmGates, floats_->lanes),
                 op.terms, kernel.scratch_bytes),
        rows_(node.out().shape[0]),
        width_(node.out().shape[1]),
        max_parts_(std::clamp<Index>(width_ / kShardUnits, 1, target.threads)),
        product_offset_(kernel.scratch_bytes),
        parts_offset_(product_offset_ +
                      round_up(rows_ * kLstmGates * width_ * kFloatBytes, kCacheLineBytes)),
        part_bytes_(round_up(rows_ * (weights_.row_bytes() + Index{sizeof(StagedRow)} + width_),
                             kCacheLineBytes)),
        step_ns_(std::max(weights_.row_ns() * static_cast<double>(rows_), weights_.fetch_ns()) +
                 cost::map_ns(rows_ * kLstmGates * width_, 18) + kLatencyNs) {
    kernel.scratch_bytes = parts_offset_ + max_parts_ * part_bytes_;
    kernel.step_ns = step_ns_;
    kernel.max_parts = max_parts_;
    kernel.is_sequential = true;
  }

  void operator()(const Call& call) const noexcept {
    const Index steps = weights_.varies_by_step(call) ? 1 : call.steps;
    const int parts = sharing(steps, call.threads).parts;
    for (Index first = 0; first < call.steps; first += steps) {
      const std::byte* packed = weights_.packed(call, first);
      sched::run_rounds(parts, steps, [&](Index round, int part) {
        run_step(call, first + round, packed, part, share_of(width_, part, parts, 16));
      });
    }
  }

  // The rows share their levels, so only the units can be divided.
  [[nodiscard]] Sharing sharing(Index steps, int threads) const noexcept {
    return {Scheme::kShardByNumber,
            cost::parts_for(step_ns_, std::min<Index>(threads, max_parts_),
                            steps > 1 ? cost::kMinRoundNs : cost::kMinPartNs)};
  }

 private:
  static constexpr Index kShardUnits = 32;
  static constexpr double kLatencyNs = 100;  // The chain through the rounding and the activations.

  // Each part rounds all of h for itself, which is quicker than waiting for another thread to.
  void run_step(const Call& call, Index step, const std::byte* packed, int part,
                Range units) const noexcept {
    const kernels::IntegerKernels& integers = weights_.kernels();
    std::byte* staged = call.scratch + parts_offset_ + part * part_bytes_;
    auto* rows = reinterpret_cast<StagedRow*>(staged + rows_ * weights_.row_bytes());
    auto* levels = reinterpret_cast<std::byte*>(rows + rows_);
    std::byte* product = call.scratch + product_offset_;
    const auto* h = call.in<float>(1, step);
    // The units that pad a row stay zero, so they do not widen the interval.
    const DynamicLevels chosen(integers.interval(h, rows_ * width_));
    integers.quantise({.from = call.in<std::byte>(1, step),
                       .to = levels,
                       .count = rows_ * width_,
                       .scales = &chosen.scale,
                       .zeros = &chosen.zero});
    for (Index row = 0; row < rows_; ++row) {
      rows[row] = weights_.stage(reinterpret_cast<const std::uint8_t*>(levels) + row * width_, 0,
                                 static_cast<std::uint8_t>(chosen.zero), chosen.scale,
                                 staged + row * weights_.row_bytes(),
                                 product + row * kLstmGates * width_ * kFloatBytes);
    }
    weights_.multiply(call, step, packed, staged, {rows, static_cast<std::size_t>(rows_)},
                      {units.begin * kLstmGates, units.end * kLstmGates},
                      (call.position + step) % 2 == 1);

    kernels::CellStep gates;  // With no weights, it takes the product as it stands.
    gates.projected = call.in<float>(0, step);
    gates.in[0] = h;
    gates.in[1] = call.in<float>(2, step);
    gates.out[0] = call.out<float>(0, step);
    gates.out[1] = call.out<float>(1, step);
    gates.product = {reinterpret_cast<float*>(product), kLstmGates * width_};
    gates.rows = rows_;
    gates.width = width_;
    gates.units = units;
    floats_->cell(gates);
  }

  const kernels::Kernels* floats_;
  IntegerMatrix weights_;
  Index rows_;
  Index width_;
  Index max_parts_;
  Index product_offset_;  // In the scratch, as is the next.
  Index parts_offset_;
  Index part_bytes_;
  double step_ns_;
};

Kernel IntegerCell::compile(const Signature& node, const Target& target) const {
  Kernel kernel;
  const auto cell = std::make_shared<const IntegerCellKernel>(*this, node, target, kernel);
  kernel.run = [cell](const Call& call) { (*cell)(call); };
  kernel.sharing = [cell](Index steps, int threads) { return cell->sharing(steps, threads); };
  return kernel;
}

}  // namespace

Values integer_lstm_cell(Builder& b, ValueId projected, const Values& states,
                         const Quantised& weights) {
  Values inputs{projected, states[0], states[1], weights.levels};
  auto cell = std::make_shared<IntegerCell>();
  cell->terms = IntegerTerms::append(b, {{}, weights}, b.shape(weights.levels)[1], kLstmGates,
                                     IntegerMatrix::zero_shift(b.dtype(weights.levels)), inputs);
  return b.emit(std::move(cell), std::move(inputs),
                {b.symbolic_type(states[0]), b.symbolic_type(states[0])});
}

}  // namespace rondel::ops
