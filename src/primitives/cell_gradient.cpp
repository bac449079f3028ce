// A fused cell backwards: its gates, then their product with the transposed weights.
#include "primitives/backward.h"
#include "primitives/cost.h"
#include "primitives/fused_cell.h"
#include "primitives/matmul.h"
#include "primitives/packed_input.h"
#include "primitives/row_sums.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

// Inputs: the weights, the slopes, a gradient for each next state, perhaps a second term of the
// first, and perhaps the mask. Outputs: the gradients of the projection and of each state, and for
// kGru that of the recurrent product.
struct CellGradient final : Primitive {
  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;
  [[nodiscard]] std::vector<Packing> packings(const Signature& node,
                                              const Target& target) const override {
    return {
        {0,
         gate_layout(node.in(0).shape, gate_count(cell.kind), target.kernels.lanes).transposed()}};
  }

  [[nodiscard]] int product_output() const noexcept {
    return cell.kind == kernels::CellKind::kGru ? 1 + cell.states : 0;
  }

  FusedCell cell;
  bool has_second_term = false;
};

class CellGradientKernel {
 public:
  CellGradientKernel(const CellGradient& op, const Signature& node, const Target& target,
                     Kernel& kernel)
      : kernels_(&target.kernels),
        op_(op),
        mask_input_(node.inputs() - 1),
        rows_(node.out(1).shape[0]),
        width_(node.out(1).shape[1]),
        gates_(gate_count(op.cell.kind)),
        // Beside the product, a GRU has a direct way back to h, and so has a row that is skipped.
        has_direct_term_(op.cell.has_mask || op.cell.kind == kernels::CellKind::kGru ||
                         op.cell.kind == kernels::CellKind::kGruReset) {
    const kernels::WeightLayout layout = op.packings(node, target)[0].layout;
    kernel.scratch_bytes = round_up(rows_ * width_, 16) * kFloatBytes;
    weights_ = PackedInput(node, target, 0, layout, 1, kernel.scratch_bytes);
    kernel.step_ns =
        std::max(cost::multiply_add_ns(rows_ * weights_.matrix_floats(), kernels_->lanes),
                 cost::stream_ns(weights_.matrix_bytes())) +
        cost::map_ns(rows_ * layout.depth, 6);
    sharing_ = {rows_, width_, kernel.step_ns};
    kernel.max_parts = sharing_.max_parts();
    kernel.is_sequential = true;
  }

  void operator()(const Call& call) const noexcept {
    const Index steps = weights_.varies_by_step(call) ? 1 : call.steps;
    for (Index first = 0; first < call.steps; first += steps)
      run_steps(call, {first, first + steps});
  }

  [[nodiscard]] const CellSharing& sharing() const noexcept { return sharing_; }

 private:
  void run_steps(const Call& call, Range steps) const noexcept {
    const void* weights = weights_.get(call, steps.begin);
    const Division shares = sharing_.choose(call.threads, steps.size());
    if (shares.scheme == Scheme::kSplitByBatch || shares.count == 1) {
      return sched::run_parts(shares.count, [&](int part) {
        const Range rows = share_of(rows_, part, shares.count);
        for (Index step = steps.begin; step < steps.end; ++step) {
          run_gates(call, step, rows, {0, width_});
          run_product(call, weights, step, rows, {0, width_});
        }
      });
    }
    // A product needs every unit's gates, but the next gates need only their own units of it.
    const int pieces = sharing_.pieces_of(shares.count);
    const auto run_units = [&](Index round, int part) {
      const Range units = share_of(width_, part, pieces, std::max<Index>(kernels_->panel(), 16));
      if (units.size() == 0) return;
      if (round > 0) run_product(call, weights, steps.begin + round - 1, {0, rows_}, units);
      if (round < steps.size()) run_gates(call, steps.begin + round, {0, rows_}, units);
    };
    sched::run_rounds(pieces, steps.size() + 1, run_units, shares.count);
  }

  void run_gates(const Call& call, Index step, Range rows, Range units) const noexcept {
    const FusedCell& cell = op_.cell;
    const int nexts = cell.next_states();
    for (Index row = rows.begin; row < rows.end; ++row) {
      const Index at = row * width_;
      kernels::CellStepBack s{
          .kind = cell.kind,
          .slopes = call.in<float>(1, step) + at * slope_count(cell.kind),
          .more = op_.has_second_term ? call.in<float>(2 + nexts, step) + at : nullptr,
          .projected = call.out<float>(0, step) + at * gates_,
          .product = call.out<float>(op_.product_output(), step) + at * gates_,
          .in = {call.scratch_floats() + at},
          .units = units};
      for (int i = 0; i < nexts; ++i) s.out[i] = call.in<float>(2 + i, step) + at;
      for (int i = 1; i < cell.states; ++i) s.in[i] = call.out<float>(1 + i, step) + at;
      if (cell.has_mask) {
        std::fill(s.in[0] + units.begin, s.in[0] + units.end, 0.0F);
        if (call.in<std::uint8_t>(mask_input_, step)[row] == 0) {
          pass_through(s);
          continue;
        }
      }
      kernels_->cell_back(s);
      if (step + 1 < call.steps) prefetch_step(call, step + 1, at + units.begin, units.size());
    }
  }

  // The slopes were written a whole run ago, and the steps go down through memory.
  void prefetch_step(const Call& call, Index step, Index first, Index units) const noexcept {
    const Index count = slope_count(op_.cell.kind);
    const float* slopes = call.in<float>(1, step) + first * count;
    for (Index at = 0; at < units * count; at += 16) __builtin_prefetch(slopes + at, 0, 2);
  }

  // A row that was skipped kept its states, which are the cell's last inputs.
  void pass_through(const kernels::CellStepBack& s) const noexcept {
    const auto [begin, end] = s.units;
    for (float* gates : {s.projected, s.product})
      std::fill(gates + begin * gates_, gates + end * gates_, 0.0F);
    const int states = op_.cell.states;
    for (int i = 1; i < states; ++i) std::fill(s.in[i] + begin, s.in[i] + end, 0.0F);
    if (s.kind == kernels::CellKind::kGruReset) return;
    const int nexts = op_.cell.next_states();
    for (int i = 0; i < nexts; ++i) {
      for (Index unit = begin; unit < end; ++unit) {
        s.in[states - nexts + i][unit] =
            s.out[i][unit] + (i == 0 && s.more != nullptr ? s.more[unit] : 0.0F);
      }
    }
  }

  // The padding's columns are there too, as zeros in the last panel.
  void run_product(const Call& call, const void* weights, Index step, Range rows,
                   Range units) const noexcept {
    const Index at = rows.begin * width_;
    float* h = call.out<float>(1, step) + at;
    kernels_->gemm(
        {.a = {call.out<float>(op_.product_output(), step) + at * gates_, width_ * gates_},
         .weights = weights,
         .c = {h, width_},
         .rows = rows.size(),
         .depth = width_ * gates_,
         .columns = units,
         .backwards = (call.position + step) % 2 == 1});
    if (!has_direct_term_) return;
    kernels_->binary(kernels::BinaryKind::kAdd, {{h + units.begin, width_}},
                     {{call.scratch_floats() + at + units.begin, width_}},
                     {h + units.begin, width_}, rows.size(), units.size());
  }

  const kernels::Kernels* kernels_;
  CellGradient op_;
  int mask_input_;
  Index rows_;
  Index width_;
  Index gates_;
  bool has_direct_term_;
  PackedInput weights_;
  CellSharing sharing_;
};

Kernel CellGradient::compile(const Signature& node, const Target& target) const {
  Kernel kernel;
  const auto back = std::make_shared<const CellGradientKernel>(*this, node, target, kernel);
  kernel.run = [back](const Call& call) { (*back)(call); };
  kernel.sharing = [back](Index steps, int threads) {
    const Division shares = back->sharing().choose(threads, steps);
    return Sharing{shares.scheme, shares.count};
  };
  return kernel;
}

}  // namespace

void FusedCell::differentiate(Backward& d) const {
  Builder& b = d.b;
  const TensorType state = b.type(d.out());
  const int weights = 1 + states;
  const auto forward = std::make_shared<FusedCell>(*this);
  forward->gives_slopes = true;
  const Shape slopes{state.shape[0], state.shape[1] * slope_count(kind)};
  Values inputs{d.in(weights), d.extend(forward, {{DType::kFloat32, slopes}})[0]};

  // The kernel adds the two terms itself, so that it alone is on the recurrence.
  const Values terms = d.gradient_in_parts(0);
  const auto back = std::make_shared<CellGradient>();
  back->cell = *this;
  back->has_second_term = terms.size() == 2;
  inputs.push_back(terms[0]);
  if (next_states() == 2) inputs.push_back(d.gradient(1));
  if (back->has_second_term) inputs.push_back(terms[1]);
  if (has_mask) inputs.push_back(d.in(d.inputs() - 1));
  std::vector<TensorType> types(1 + states, state);
  types[0] = b.type(d.in(0));
  if (back->product_output() > 0) types.push_back(b.type(d.in(0)));
  const Values gradients = b.emit(back, std::move(inputs), types);
  for (int i = 0; i <= states; ++i) d.give(i, gradients[i]);

  const ValueId of_product = gradients[back->product_output()];
  const kernels::WeightLayout layout =
      gate_layout(b.shape(d.in(weights)), gate_count(kind), b.target().kernels.lanes);
  if (d.wants(weights))
    d.give(weights, outer_sum(b, of_product, slice(b, d.in(1), 1, {0, layout.units}), layout));
  if (has_bias && d.wants(weights + 1)) d.give(weights + 1, column_sum(b, of_product, layout));
}

}  // namespace rondel::ops
