#include "ops/fused_cell.h"

#include "ops/cost.h"
#include "ops/matmul.h"
#include "ops/packed_input.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

using kernels::CellKind;

int output_count(CellKind kind) {
  return kind == CellKind::kLstm || kind == CellKind::kGruReset ? 2 : 1;
}

// Inputs: the projection, `states` states, the weights, and perhaps a bias.
class CellKernel {
 public:
  CellKernel(CellKind kind, int states, const Signature& node, const Target& target, Kernel& kernel)
      : kernels_(&target.kernels), states_(states) {
    const Index gates = gate_count(kind);
    const kernels::WeightLayout layout =
        gate_layout(node.in(1 + states).shape, gates, kernels_->lanes);
    shape_.kind = kind;
    shape_.rows = node.out().shape[0];
    shape_.depth = layout.depth;
    shape_.width = node.out().shape[1];
    shape_.product.stride = round_up(layout.columns, kernels_->panel());
    kernel.scratch_bytes = shape_.rows * shape_.product.stride * kFloatBytes;
    weights_ = PackedInput(node, target, 1 + states, layout, 1, kernel.scratch_bytes);
    if (node.inputs() > 2 + states) {
      bias_ = PackedInput(node, target, 2 + states, bias_layout(layout), 1, kernel.scratch_bytes);
    }
    const Index weight_count = weights_.matrix_floats();
    step_ns_ = std::max(cost::multiply_add_ns(shape_.rows * weight_count, kernels_->lanes),
                        cost::stream_ns(weight_count * kFloatBytes)) +
               cost::map_ns(shape_.rows * layout.columns, 16) + kLatencyNs;
    kernel.step_ns = step_ns_;
    kernel.most_parts = std::max(shape_.width / kShardUnits, shape_.rows / kShardRows);
    kernel.is_sequential = true;
  }

  void operator()(const Call& call) const noexcept {
    const bool varies = weights_.varies_by_step(call) || bias_.varies_by_step(call);
    const Index steps = varies ? 1 : call.steps;
    for (Index first = 0; first < call.steps; first += steps)
      run_steps(call, {first, first + steps});
  }

 private:
  static constexpr double kLatencyNs = 40;  // The chain through a step's activations.
  static constexpr Index kShardUnits = 32;  // Whole panels and cache lines, on every target.
  static constexpr Index kShardRows = 12;   // Enough for arithmetic to hide reading the weights.

  void run_steps(const Call& call, Range steps) const noexcept {
    kernels::CellStep whole = shape_;
    whole.weights = weights_.get(call, steps.begin);
    whole.bias = bias_.get(call, steps.begin);
    const Range all_rows{0, shape_.rows};
    const Range all_units{0, shape_.width};
    // Rows are independent, so threads that divide them never meet. Threads that divide the units
    // meet after every step, but each reads only its own share of the weights.
    const Index by_rows = std::min<Index>(call.threads, shape_.rows / kShardRows);
    const Index by_units = std::min<Index>(call.threads, shape_.width / kShardUnits);
    if (by_rows >= by_units || call.threads == 1) {
      const int parts = cost::parts_for(step_ns_ * static_cast<double>(steps.size()), by_rows);
      sched::run_parts(parts, [&](int part) {
        kernels::CellStep own = whole;
        const Range rows = parts == 1 ? all_rows : share_of(shape_.rows, part, parts);
        for (Index step = steps.begin; step < steps.end; ++step)
          run_step(own, call, step, rows, all_units);
      });
      return;
    }
    const int parts = cost::parts_for(step_ns_, by_units,
                                      steps.size() > 1 ? cost::kLeastRoundNs : cost::kLeastPartNs);
    const Index unit = std::max<Index>(kernels_->panel(), 16);
    sched::run_rounds(parts, steps.size(), [&](Index round, int part) {
      kernels::CellStep own = whole;
      run_step(own, call, steps.begin + round, all_rows, share_of(shape_.width, part, parts, unit));
    });
  }

  void run_step(kernels::CellStep& s, const Call& call, Index step, Range rows,
                Range units) const noexcept {
    const Index at = rows.begin * s.width;
    s.projected = call.in<float>(0, step) + at * gate_count(s.kind);
    for (int i = 0; i < states_; ++i) s.in[i] = call.in<float>(1 + i, step) + at;
    for (int i = 0; i < output_count(s.kind); ++i) s.out[i] = call.out<float>(i, step) + at;
    s.product.data = call.scratch_floats() + rows.begin * s.product.stride;
    s.rows = rows.size();
    s.units = units;
    s.backwards = (call.position + step) % 2 == 1;
    kernels_->cell(s);
  }

  const kernels::Kernels* kernels_;
  int states_;
  kernels::CellStep shape_;  // Without its pointers.
  PackedInput weights_;
  PackedInput bias_;
  double step_ns_ = 0;
};

}  // namespace

Values fused_cell(Builder& b, CellKind kind, ValueId projected, const Values& states,
                  ValueId weights, ValueId bias) {
  Values inputs{projected};
  inputs.insert(inputs.end(), states.begin(), states.end());
  inputs.push_back(weights);
  if (bias != kAbsent) inputs.push_back(bias);
  const auto compile = [kind, count = static_cast<int>(states.size())](const Signature& node,
                                                                       const Target& target) {
    Kernel kernel;
    kernel.run = CellKernel(kind, count, node, target, kernel);
    return kernel;
  };
  return b.emit(std::make_shared<OpaquePrimitive>(compile), std::move(inputs),
                std::vector(output_count(kind), b.type(states[0])));
}

}  // namespace rondel::ops
