#include "onnx/ops/rnn/cells.h"

#include <strings.h>

#include <array>

#include "primitives/activations.h"
#include "primitives/arithmetic.h"
#include "primitives/fused_cell.h"
#include "primitives/matmul.h"
#include "primitives/movement.h"

namespace rondel::ops {
namespace {

using kernels::CellKind;
using enum kernels::UnaryKind;

struct ActivationRow {
  const char* name;
  kernels::Unary function;  // With the defaults of the operator of the same name.
  int parameters = 0;
  bool has_defaults = true;
};

constexpr std::array kActivations{
    ActivationRow{"Affine", {kAffine}, 2, false},
    ActivationRow{"Elu", {kElu, 1}, 1},
    ActivationRow{"HardSigmoid", {kHardSigmoid, 0.2F, 0.5F}, 2},
    ActivationRow{"LeakyRelu", {kLeakyRelu, 0.01F}, 1},
    ActivationRow{"Relu", {kRelu}},
    ActivationRow{"ScaledTanh", {kScaledTanh}, 2, false},
    ActivationRow{"Sigmoid", {kSigmoid}},
    ActivationRow{"Softplus", {kIdentity}},  // It has no vector kernel.
    ActivationRow{"Softsign", {kSoftsign}},
    ActivationRow{"Tanh", {kTanh}},
    ActivationRow{"ThresholdedRelu", {kThresholdedRelu, 1}, 1},
};

// Only the functions that have a parameter take one from the lists of alphas and betas.
std::vector<kernels::Unary> read_activations(const OpContext& op,
                                             const std::vector<std::string>& names) {
  const auto alphas = op.get<std::vector<float>>("activation_alpha", {});
  const auto betas = op.get<std::vector<float>>("activation_beta", {});
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<kernels::Unary> functions;
  for (const std::string& name : names) {
    const auto* row = std::ranges::find_if(kActivations, [&](const ActivationRow& r) {
      return strcasecmp(r.name, name.c_str()) == 0;
    });
    if (row == kActivations.end())
      fail(ErrorCode::kInvalidModel, "activation {} is unknown", quote(name));
    if (!row->has_defaults && (alpha == alphas.end() || beta == betas.end())) {
      fail(ErrorCode::kInvalidModel, "activation {} needs an alpha and a beta", row->name);
    }
    kernels::Unary& function = functions.emplace_back(row->function);
    if (row->parameters > 0 && alpha != alphas.end()) function.alpha = *alpha++;
    if (row->parameters > 1 && beta != betas.end()) function.beta = *beta++;
  }
  return functions;
}

std::vector<kernels::Unary> usual_activations(CellFamily family) {
  if (family == CellFamily::kRnn) return {{kTanh}};
  if (family == CellFamily::kGru) return {{kSigmoid}, {kTanh}};
  return {{kSigmoid}, {kTanh}, {kTanh}};
}

// Exporters often write zeros for peepholes that the layer does not have.
bool has_peepholes(const OpContext& op) {
  if (!op.has(7)) return false;
  const auto known = op.b.constant_of(op.floats(7));
  return !known || std::ranges::any_of(known->values<float>(), [](float p) { return p != 0; });
}

}  // namespace

Cell::Cell(const OpContext& op, CellFamily family, Index units, Index direction, Index directions)
    : family_(family),
      units_(units),
      linear_before_reset_(op.flag("linear_before_reset")),
      input_forget_(op.flag("input_forget")) {
  if (const auto* bound = op.find<float>("clip")) clip_ = *bound;
  if (clip_ && !(*clip_ > 0))
    fail(ErrorCode::kInvalidModel, "clip must be positive, got {}", *clip_);
  const std::vector<kernels::Unary> usual = usual_activations(family);
  const Index count = std::ssize(usual);
  std::vector<kernels::Unary> functions = usual;
  if (const auto* names = op.find<std::vector<std::string>>("activations")) {
    // RNN's own default lists two, whatever the direction.
    if (std::ssize(*names) != count * directions && !(count == 1 && names->size() == 2)) {
      fail(ErrorCode::kInvalidModel, "expected {} activations, got {}", count * directions,
           names->size());
    }
    std::copy_n(read_activations(op, *names).begin() + direction * count, count, functions.begin());
  }
  fused_ =
      op.b.dtype(op.input(0)) == DType::kFloat32 && !clip_ && !input_forget_ && !has_peepholes(op);
  for (Index i = 0; i < count; ++i) {
    fused_ &= functions[i].kind == usual[i].kind;
    activations_.emplace_back([f = functions[i]](Builder& b, ValueId x) {
      return f.kind == kIdentity ? softplus(b, x) : unary(b, f, x);
    });
  }
}

Index Cell::state_width(const Builder& b) const noexcept {
  return fused_ ? round_up(units_, b.target().kernels.lanes) : units_;
}

ValueId Cell::gate(Builder& b, ValueId all, Index axis, Range gates) const {
  return slice(b, all, axis, {gates.begin * units_, gates.end * units_});
}

ValueId Cell::activate(Builder& b, int function, ValueId sum) const {
  return activations_[function](b, clip_ ? unary(b, {kClip, -*clip_, *clip_}, sum) : sum);
}

Values Cell::step(Builder& b, ValueId x, const CellWeights& w, const Values& states) const {
  if (fused_) return fused_step(b, x, w, states);
  if (family_ == CellFamily::kGru) return {gru_step(b, x, w, states[0])};
  const ValueId from_input = linear(b, x, w.input, w.input_bias);
  const ValueId sums = add(b, from_input, linear(b, states[0], w.recurrent, w.recurrent_bias));
  if (family_ == CellFamily::kRnn) return {activate(b, 0, sums)};
  return lstm_step(b, sums, w.peepholes, states[1]);
}

Values Cell::fused_step(Builder& b, ValueId x, const CellWeights& w, const Values& states) const {
  if (family_ == CellFamily::kGru && linear_before_reset_) {
    // The reset gate scales the recurrent bias too, so the two biases stay apart.
    return fused_cell(b, CellKind::kGru, linear(b, x, w.input, w.input_bias, 3), states,
                      w.recurrent, w.recurrent_bias);
  }
  const ValueId bias = add(b, w.input_bias, w.recurrent_bias);
  const auto cell = [&](CellKind kind, Index first_gate, const Values& operands) {
    const Range gates{first_gate, first_gate + gate_count(kind)};
    const ValueId projected =
        linear(b, x, gate(b, w.input, 0, gates), gate(b, bias, 0, gates), gates.size());
    return fused_cell(b, kind, projected, operands, gate(b, w.recurrent, 0, gates));
  };
  if (family_ == CellFamily::kLstm) return cell(CellKind::kLstm, 0, states);
  if (family_ == CellFamily::kRnn) return cell(CellKind::kTanh, 0, states);
  const Values reset = cell(CellKind::kGruReset, 0, states);
  return cell(CellKind::kGruBlend, 2, {reset[0], reset[1], states[0]});
}

ValueId Cell::gru_step(Builder& b, ValueId x, const CellWeights& w, ValueId h) const {
  const ValueId from_input = linear(b, x, w.input, w.input_bias);
  const auto from_state = [&](ValueId state, Range gates) {
    return linear(b, state, gate(b, w.recurrent, 0, gates), gate(b, w.recurrent_bias, 0, gates));
  };
  const ValueId zr = activate(b, 0, add(b, gate(b, from_input, 1, {0, 2}), from_state(h, {0, 2})));
  const ValueId r = gate(b, zr, 1, {1, 2});
  const ValueId recurrent = linear_before_reset_ ? multiply(b, r, from_state(h, {2, 3}))
                                                 : from_state(multiply(b, r, h), {2, 3});
  const ValueId candidate = activate(b, 1, add(b, gate(b, from_input, 1, {2, 3}), recurrent));
  return add(b, candidate, multiply(b, gate(b, zr, 1, {0, 1}), subtract(b, h, candidate)));
}

// Gates are i, o, f, c and peepholes i, o, f. As in ONNX Runtime, the clip spares the last tanh.
Values Cell::lstm_step(Builder& b, ValueId sums, ValueId peepholes, ValueId c) const {
  const auto opening = [&](Index index, ValueId seen) {
    const Range own{index, index + 1};
    const ValueId sum = gate(b, sums, 1, own);
    if (peepholes == kAbsent) return activate(b, 0, sum);
    return activate(b, 0, add(b, sum, multiply(b, gate(b, peepholes, 0, own), seen)));
  };
  const ValueId i = opening(0, c);
  const ValueId f = input_forget_ ? unary(b, {kAffine, -1, 1}, i) : opening(2, c);
  const ValueId added = multiply(b, i, activate(b, 1, gate(b, sums, 1, {3, 4})));
  const ValueId next_c = add(b, multiply(b, f, c), added);
  const ValueId o = opening(1, next_c);
  return {multiply(b, o, activations_[2](b, next_c)), next_c};
}

}  // namespace rondel::ops
