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

class CellKernel {
 public:
  CellKernel(const FusedCell& form, const Signature& node, const Target& target, Kernel& kernel)
      : kernels_(&target.kernels),
        states_(form.states),
        division_(form.division),
        last_input_(node.inputs() - 1) {
    const CellKind kind = form.kind;
    const int states = form.states;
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
    if (form.has_bias) {
      bias_ = PackedInput(node, target, 2 + states, bias_layout(layout), 1, kernel.scratch_bytes);
    }
    const Index weight_count = weights_.matrix_floats();
    step_ns_ = std::max(cost::multiply_add_ns(shape_.rows * weight_count, kernels_->lanes),
                        cost::stream_ns(weight_count * kFloatBytes)) +
               cost::map_ns(shape_.rows * layout.columns, 16) + kLatencyNs;
    kernel.step_ns = step_ns_;
    kernel.most_parts = std::max(shape_.width / kShardUnits, shape_.rows / kShardRows);
    kernel.is_sequential = true;
    kernel.is_divided = division_.scheme != Scheme::kNone;
  }

  void operator()(const Call& call) const noexcept {
    const bool varies = weights_.varies_by_step(call) || bias_.varies_by_step(call) ||
                        division_.varies_by_step(call, last_input_);
    const Index steps = varies ? 1 : call.steps;
    for (Index first = 0; first < call.steps; first += steps)
      run_steps(call, {first, first + steps});
  }

 private:
  static constexpr double kLatencyNs = 40;  // The chain through a step's activations.
  static constexpr Index kShardUnits = 32;  // Whole panels and cache lines, on every target.
  static constexpr Index kShardRows = 12;   // Enough for arithmetic to hide reading the weights.

  // Rows are independent, so threads that divide them never meet. Threads that divide the units
  // meet after every step, but each reads only its own share of the weights.
  [[nodiscard]] Division choose_division(int threads, Index steps) const noexcept {
    const Index by_rows = std::min<Index>(threads, shape_.rows / kShardRows);
    const Index by_units = std::min<Index>(threads, shape_.width / kShardUnits);
    if (by_rows >= by_units || threads == 1) {
      return {Scheme::kSplitByBatch,
              cost::parts_for(step_ns_ * static_cast<double>(steps), by_rows)};
    }
    return {
        Scheme::kShardByNumber,
        cost::parts_for(step_ns_, by_units, steps > 1 ? cost::kLeastRoundNs : cost::kLeastPartNs)};
  }

  void run_steps(const Call& call, Range steps) const noexcept {
    kernels::CellStep whole = shape_;
    whole.weights = weights_.get(call, steps.begin);
    whole.bias = bias_.get(call, steps.begin);
    const Division division =
        division_.scheme != Scheme::kNone ? division_ : choose_division(call.threads, steps.size());
    const auto run_rows = [&](int part) {
      division.for_each_run(shape_.rows, call, last_input_, steps.begin, part, [&](Range rows) {
        kernels::CellStep own = whole;
        for (Index step = steps.begin; step < steps.end; ++step)
          run_step(own, call, step, rows, {0, shape_.width});
      });
    };
    const auto run_units = [&](Index round, int part) {
      kernels::CellStep own = whole;
      const Range units =
          share_of(shape_.width, part, division.count, std::max<Index>(kernels_->panel(), 16));
      if (units.size() > 0) run_step(own, call, steps.begin + round, {0, shape_.rows}, units);
    };
    if (division.scheme == Scheme::kShardByNumber) {
      sched::run_rounds(division.count, steps.size(), run_units, call.threads);
    } else {
      sched::run_parts(division.count, run_rows, call.threads);
    }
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
  Division division_;
  int last_input_;
  kernels::CellStep shape_;  // Without its pointers.
  PackedInput weights_;
  PackedInput bias_;
  double step_ns_ = 0;
};

}  // namespace

Kernel FusedCell::compile(const Signature& node, const Target& target) const {
  Kernel kernel;
  kernel.run = CellKernel(*this, node, target, kernel);
  return kernel;
}

Values fused_cell(Builder& b, CellKind kind, ValueId projected, const Values& states,
                  ValueId weights, ValueId bias) {
  Values inputs{projected};
  inputs.insert(inputs.end(), states.begin(), states.end());
  inputs.push_back(weights);
  if (bias != kAbsent) inputs.push_back(bias);
  auto cell = std::make_shared<FusedCell>();
  cell->kind = kind;
  cell->states = static_cast<int>(states.size());
  cell->has_bias = bias != kAbsent;
  cell->division = division_for(b, inputs);
  return b.emit(std::move(cell), std::move(inputs),
                std::vector(output_count(kind), b.type(states[0])));
}

}  // namespace rondel::ops
