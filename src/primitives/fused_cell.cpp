#include "primitives/fused_cell.h"

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <utility>

#include "base/memory.h"
#include "primitives/cost.h"
#include "primitives/matmul.h"
#include "primitives/packed_input.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

using kernels::CellKind;

class CellKernel {
 public:
  CellKernel(const FusedCell& form, const Signature& node, const Target& target, Kernel& kernel)
      : kernels_(&target.kernels),
        states_(form.states),
        outputs_(form.next_states()),
        gives_slopes_(form.gives_slopes),
        has_mask_(form.has_mask),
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
    weights_ =
        PackedInput(node, target, 1 + states, layout, 1, kernel.scratch_bytes, target.precision);
    shape_.gemm = kernels_->gemm_for(weights_.precision());
    if (form.has_bias) {
      bias_ = PackedInput(node, target, 2 + states, bias_layout(layout), 1, kernel.scratch_bytes);
    }
    kernel.packed_inputs = weights_.packed_bit() | bias_.packed_bit();
    if (!has_mask_ && !gives_slopes_ && shape_.rows <= kMaxBlockRows &&
        division_.scheme == Scheme::kNone && weights_.precision() == kernels::Precision::kFp32) {
      block_ = kernels_->cell_block(kind, shape_.depth);
    }
    kernel.step_ns = std::max(cost::product_ns(shape_.rows * weights_.matrix_floats(),
                                               kernels_->lanes, weights_.precision()),
                              cost::stream_ns(weights_.matrix_bytes())) +
                     cost::map_ns(shape_.rows * layout.columns, 16) + kLatencyNs;
    if (block_ != nullptr) {
      kernel.step_ns = static_cast<double>(shape_.rows) *
                       (cost::multiply_add_ns(block_columns() * shape_.depth, kernels_->lanes) +
                        cost::map_ns(block_columns(), 16));
    }
    sharing_ = {shape_.rows, shape_.width, kernel.step_ns, rounds_rows(weights_.precision())};
    kernel.max_parts = block_ != nullptr ? 1 : sharing_.max_parts();
    kernel.is_sequential = true;
    kernel.is_divided = division_.scheme != Scheme::kNone;
  }

  void operator()(const Call& call) const noexcept {
    const bool varies = weights_.varies_by_step(call) || bias_.varies_by_step(call) ||
                        division_.varies_by_step(call, last_input_);
    const Index steps = varies ? 1 : call.steps;
    for (Index first = 0; first < call.steps; first += steps)
      block_ != nullptr ? run_block(call, {first, first + steps})
                        : run_steps(call, {first, first + steps});
  }

  [[nodiscard]] bool runs_blocks() const noexcept { return block_ != nullptr; }

  // Takes over the product that projects its input, unless the two matrices would not fit in L1
  // together. Returns what that adds to a step's time.
  [[nodiscard]] std::optional<double> absorb(const Kernel& producer) {
    constexpr Index kMaxFloats = Index{7} * 1024;
    const ConstantProduct& product = producer.product.value();
    if (product.rows != shape_.rows || product.columns != shape_.width * gate_count(shape_.kind) ||
        (product.depth + shape_.depth) * block_columns() > kMaxFloats) {
      return std::nullopt;
    }
    projection_ = product;
    projection_owner_ = producer.run;
    return cost::multiply_add_ns(shape_.rows * product.depth * block_columns(), kernels_->lanes);
  }

  [[nodiscard]] Division division(Index steps, int threads) const noexcept {
    if (block_ != nullptr) return {};
    return division_.scheme != Scheme::kNone ? division_ : sharing_.choose(threads, steps);
  }

 private:
  static constexpr double kLatencyNs = 40;  // The chain through a step's activations.
  // With more rows, a step of all of them together has work enough to hide that chain.
  static constexpr Index kMaxBlockRows = 3;

  [[nodiscard]] Index block_columns() const noexcept {
    return gate_count(shape_.kind) * round_up(shape_.depth, 8);
  }

  // Whether each step's states are the results of the step before, as they are in a recurrence.
  [[nodiscard]] bool is_linked(const Call& call) const noexcept {
    for (int i = 0; i < states_; ++i) {
      if (call.inputs[1 + i].step_bytes != call.outputs[i].step_bytes ||
          call.in<float>(1 + i, 1) != call.out<float>(i, 0)) {
        return false;
      }
    }
    return true;
  }

  void run_block(const Call& call, Range steps) const noexcept {
    kernels::CellBlock block{.weights = weights_.floats(call, steps.begin),
                             .bias = bias_.floats(call, steps.begin),
                             .depth = shape_.depth,
                             .steps = is_linked(call) ? steps.size() : 1,
                             .input_weights = projection_.weights,
                             .input_bias = projection_.bias,
                             .features = projection_.depth};
    const Index input_floats =
        projection_.weights != nullptr ? projection_.depth : shape_.width * gate_count(shape_.kind);
    for (Index step = steps.begin; step < steps.end; step += block.steps) {
      for (Index row = 0; row < shape_.rows; ++row) {
        block.input = {call.in<float>(0, step) + row * input_floats, step_floats(call.inputs[0])};
        for (int i = 0; i < states_; ++i) {
          block.in[i] = call.in<float>(1 + i, step) + row * shape_.width;
          block.out[i] = {call.out<float>(i, step) + row * shape_.width,
                          step_floats(call.outputs[i])};
        }
        block_(block);
      }
    }
  }

  void run_steps(const Call& call, Range steps) const noexcept {
    kernels::CellStep whole = shape_;
    whole.weights = weights_.get(call, steps.begin);
    whole.bias = bias_.floats(call, steps.begin);
    const Division shares = division(steps.size(), call.threads);
    const auto run_rows = [&](int part) {
      kernels::CellStep own = whole;
      const auto run_all_steps = [&](Range rows, Index every) {
        for (Index step = steps.begin; step < steps.end; ++step)
          run_step(own, call, step, rows, every, {0, shape_.width});
      };
      // A ragged batch is often sorted by length, so its rows are dealt out in turn.
      if (has_mask_) return run_all_steps({part, shape_.rows}, shares.count);
      shares.for_each_run(shape_.rows, call, last_input_, steps.begin, part,
                          [&](Range rows) { run_all_steps(rows, 1); });
    };
    const int pieces =
        division_.scheme == Scheme::kNone ? sharing_.pieces_of(shares.count) : shares.count;
    const auto run_units = [&](Index round, int part) {
      kernels::CellStep own = whole;
      const Range units =
          share_of(shape_.width, part, pieces, std::max<Index>(kernels_->panel(), 16));
      if (shares.count > 1) prefetch_state(call.in<std::byte>(1, steps.begin + round));
      if (units.size() > 0) run_step(own, call, steps.begin + round, {0, shape_.rows}, 1, units);
    };
    if (shares.scheme == Scheme::kShardByNumber) {
      sched::run_rounds(pieces, steps.size(), run_units, std::min(shares.count, call.threads));
    } else {
      sched::run_parts(shares.count, run_rows, call.threads);
    }
  }

  // Other threads have just written most of it. The product would wait for one line after another.
  void prefetch_state(const std::byte* state) const noexcept {
    constexpr Index kMaxBytes = Index{16} * 1024;
    const Index bytes = std::min(shape_.rows * shape_.width * kFloatBytes, kMaxBytes);
    for (Index at = 0; at < bytes; at += kCacheLineBytes) __builtin_prefetch(state + at);
  }

  void run_step(kernels::CellStep& s, const Call& call, Index step, Range rows, Index every,
                Range units) const noexcept {
    const Index at = rows.begin * s.width;
    s.projected = call.in<float>(0, step) + at * gate_count(s.kind);
    for (int i = 0; i < states_; ++i) s.in[i] = call.in<float>(1 + i, step) + at;
    for (int i = 0; i < outputs_; ++i) s.out[i] = call.out<float>(i, step) + at;
    if (gives_slopes_) s.slopes = call.out<float>(outputs_, step) + at * slope_count(s.kind);
    s.product.data = call.scratch_floats() + rows.begin * s.product.stride;
    s.rows = rows.size();
    s.units = units;
    s.backwards = (call.position + step) % 2 == 1;
    if (!has_mask_) return kernels_->cell(s);
    run_live_rows(s, call.in<std::uint8_t>(last_input_, step) + rows.begin, every);
  }

  void run_live_rows(kernels::CellStep s, const std::uint8_t* live, Index every) const noexcept {
    std::array<kernels::RowPlace, 96> places;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    s.places = places.data();
    const Index rows = std::exchange(s.rows, 0);
    for (Index row = 0; row < rows; row += every) {
      if (live[row] != 0) {
        places[s.rows++] = {row * s.width, row * s.product.stride};
      } else if (const Index at = row * s.width + s.units.begin; s.kind != CellKind::kGruReset) {
        for (int i = 0; i < outputs_; ++i)  // The states that they follow are the last inputs.
          std::copy_n(s.in[states_ - outputs_ + i] + at, s.units.size(), s.out[i] + at);
      } else if (gives_slopes_) {  // The next half's weights will have r·h in their gradient.
        std::fill_n(s.out[0] + at, s.units.size(), 0.0F);
      }
      if (s.rows == std::ssize(places) || (row + every >= rows && s.rows > 0)) {
        kernels_->cell(s);
        s.rows = 0;
      }
    }
  }

  const kernels::Kernels* kernels_;
  int states_;
  int outputs_;
  bool gives_slopes_;
  bool has_mask_;
  Division division_;
  int last_input_;
  kernels::CellStep shape_;  // Without its pointers.
  PackedInput weights_;
  PackedInput bias_;
  CellSharing sharing_;
  kernels::CellBlockFunction block_ = nullptr;  // Set for a small cell.
  ConstantProduct projection_;
  std::function<void(const Call&)> projection_owner_;
};

}  // namespace

int CellSharing::pieces_of(int threads) const noexcept {
  if (rounds_the_state) return threads;
  return cost::pieces_for(step_ns, threads,
                          std::min<Index>(width / kShardUnits, sched::kMaxThreads));
}

// Rows are independent, so threads that divide them never meet. Threads that divide the units meet
// after every step, but each reads only its own share of the weights.
Division CellSharing::choose(int threads, Index steps) const noexcept {
  const Index by_rows = std::min<Index>(threads, rows / kShardRows);
  const Index by_units = std::min<Index>(threads, width / kShardUnits);
  // Beside a long step a meeting costs nothing, and its units can be dealt out as threads are free.
  if ((by_rows >= by_units && pieces_of(threads) == threads) || threads == 1) {
    return {Scheme::kSplitByBatch, cost::parts_for(step_ns * static_cast<double>(steps), by_rows)};
  }
  return {Scheme::kShardByNumber,
          cost::parts_for(step_ns, by_units, steps > 1 ? cost::kMinRoundNs : cost::kMinPartNs)};
}

std::vector<Packing> FusedCell::packings(const Signature& node, const Target& target) const {
  std::vector<Packing> all{
      {1 + states, gate_layout(node.in(1 + states).shape, gate_count(kind), target.kernels.lanes)}};
  if (has_bias) all.push_back({2 + states, bias_layout(all[0].layout)});
  return all;
}

AxisUse FusedCell::along(const Signature& node, int input, Index axis) const {
  if (axis != 0 || input > states || division.selector_size > 0) return {};
  AxisUse use{AxisUse::Kind::kIndependent, std::vector(node.inputs(), AxisUse::kWhole), 0, true};
  std::fill_n(use.inputs.begin(), 1 + states, 0);
  if (has_mask) use.inputs.back() = 0;
  return use;
}

Kernel FusedCell::compile(const Signature& node, const Target& target) const {
  Kernel kernel;
  const auto cell = std::make_shared<const CellKernel>(*this, node, target, kernel);
  kernel.run = [cell](const Call& call) { (*cell)(call); };
  kernel.sharing = [cell](Index steps, int threads) {
    const Division shares = cell->division(steps, threads);
    return Sharing{shares.scheme, shares.count};
  };
  if (!cell->runs_blocks()) return kernel;
  kernel.absorb = [cell, alone = kernel](const Kernel& producer) -> std::optional<Kernel> {
    const auto both = std::make_shared<CellKernel>(*cell);
    const std::optional<double> more_ns = both->absorb(producer);
    if (!more_ns) return std::nullopt;
    Kernel fused = alone;
    fused.run = [both](const Call& call) { (*both)(call); };
    fused.step_ns += *more_ns;
    return fused;
  };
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
  cell->has_mask = b.origin.mask != kAbsent && cell->division.scheme == Scheme::kNone;
  if (cell->has_mask) inputs.push_back(b.origin.mask);
  SymbolicTypes types;
  types.assign(cell->next_states(), b.symbolic_type(states[0]));
  return b.emit(std::move(cell), std::move(inputs), types);
}

}  // namespace rondel::ops
