#include "onnx/ops/rnn/cell_pattern.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <span>
#include <utility>

#include "primitives/elementwise.h"
#include "primitives/matmul.h"
#include "primitives/movement.h"
#include "primitives/nest.h"

namespace rondel::ops {
namespace {

using kernels::BinaryKind;
using kernels::CellKind;
using kernels::UnaryKind;

// A value of [batch, columns] that is activation(weights · (x, h, 1)) in every row of the batch.
struct GateSums {
  std::vector<std::vector<float>> columns;  // The weights of each.
  UnaryKind activation = UnaryKind::kIdentity;
};

// A sum of products of values: each sorted list of factors, with its coefficient.
using Polynomial = std::map<Values, double>;

void add_scaled(std::vector<float>& sum, const std::vector<float>& term, float factor) {
  for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += factor * term[i];
}

class CellMatcher {
 public:
  CellMatcher(const ir::Graph& body, int h)
      : body_(body),
        h_(h),
        units_(shape_of(body.inputs[h])[1]),
        features_(shape_of(body.inputs.back())[1]),
        sums_(body.values.size()),
        polynomials_(body.values.size()),
        producers_(body.values.size(), nullptr) {
    sums_[body.inputs.back()] = identity(0, features_);
    sums_[body.inputs[h]] = identity(features_, units_);
    for (const ir::Node& node : body.nodes) {
      if (node.outputs.size() != 1 || shape_of(node.outputs[0]).size() != 2) continue;
      const ValueId output = node.outputs[0];
      if (!body.dims(output)[0].is(body.dims(body.inputs[0])[0]) ||
          !body.dims(output)[1].is_constant() || shape_of(output)[1] > kMaxColumns) {
        continue;
      }
      producers_[output] = &node;
      sums_[output] = sums_from(node);
      if (!sums_[output] && shape_of(output)[1] == units_) expand(node);
    }
  }

  // c' = f·c + i·g, and h' = o·tanh(c').
  [[nodiscard]] std::optional<CellPattern> lstm() const {
    const ValueId next_c = body_.outputs[1 - h_];
    const ValueId c = body_.inputs[1 - h_];
    const Polynomial update = polynomial_of(next_c);
    const Polynomial output = polynomial_of(body_.outputs[h_]);
    const ValueId f = factor_of(update, UnaryKind::kSigmoid, c);
    const ValueId g = factor_of(update, UnaryKind::kTanh);
    const ValueId i = factor_of(update, UnaryKind::kSigmoid, g);
    const ValueId o = factor_of(output, UnaryKind::kSigmoid);
    const ValueId squashed = tanh_among(output);
    if (std::min({f, g, i, o, squashed}) == kAbsent || producers_[squashed]->inputs[0] != next_c ||
        update != Polynomial{{pair_of(f, c), 1}, {pair_of(i, g), 1}} ||
        output != Polynomial{{pair_of(o, squashed), 1}}) {
      return std::nullopt;
    }
    CellPattern cell{CellKind::kLstm, h_};
    for (const ValueId gate : {i, o, f, g}) append(cell, sums_[gate].value());
    return cell;
  }

  // h' = (1 - z)·n + z·h, or the same with 1 - z for z, where n = tanh(W x + b + r·(R h + d)).
  [[nodiscard]] std::optional<CellPattern> gru() const {
    const ValueId h = body_.inputs[0];
    const Polynomial update = polynomial_of(body_.outputs[0]);
    const ValueId z = factor_of(update, UnaryKind::kSigmoid);
    const ValueId n = tanh_among(update);
    if (z == kAbsent || n == kAbsent) return std::nullopt;
    const auto blends = [&](ValueId shut, ValueId open) {
      return update == Polynomial{{{shut}, 1}, {pair_of(z, shut), -1}, {pair_of(z, open), 1}};
    };
    if (!blends(n, h) && !blends(h, n)) return std::nullopt;

    const Polynomial argument = polynomial_of(producers_[n]->inputs[0]);
    const ValueId r = factor_of(argument, UnaryKind::kSigmoid);
    if (r == kAbsent) return std::nullopt;
    GateSums direct = zeros(units_);
    GateSums gated = zeros(units_);
    for (const auto& entry : argument) {
      Values factors = entry.first;
      const auto resets = std::erase(factors, r);
      if (resets > 1 || factors.size() != 1 ||
          !add_to(resets == 1 ? gated : direct, factors[0], static_cast<float>(entry.second))) {
        return std::nullopt;
      }
    }
    const auto uses = [](const GateSums& sums, Index first, Index count) {
      return std::ranges::any_of(sums.columns, [&](const std::vector<float>& weights) {
        return std::count(weights.begin() + first, weights.begin() + first + count, 0.0F) != count;
      });
    };
    if (uses(direct, features_, units_) || uses(gated, 0, features_)) return std::nullopt;

    CellPattern cell{CellKind::kGru, 0};
    append(cell, sums_[z].value(), blends(n, h) ? 1 : -1);  // 1 - sigmoid(a) is sigmoid(-a).
    append(cell, sums_[r].value());
    cell.recurrent_bias.resize(2 * units_);
    for (Index unit = 0; unit < units_; ++unit) {
      cell.recurrent_bias.push_back(std::exchange(gated.columns[unit].back(), 0));
      add_scaled(direct.columns[unit], gated.columns[unit], 1);
    }
    append(cell, direct);
    return cell;
  }

 private:
  static constexpr Index kMaxColumns = 512;
  static constexpr std::size_t kMaxTerms = 8;

  // As it is in the call that is being planned, so that no length is pinned.
  [[nodiscard]] const Shape& shape_of(ValueId value) const {
    return body_.values[value].type.shape;
  }

  [[nodiscard]] GateSums zeros(Index columns) const {
    return {std::vector(columns, std::vector<float>(features_ + units_ + 1))};
  }

  [[nodiscard]] GateSums identity(Index first, Index count) const {
    GateSums sums = zeros(count);
    for (Index i = 0; i < count; ++i) sums.columns[i][first + i] = 1;
    return sums;
  }

  [[nodiscard]] const GateSums* linear(ValueId value) const {
    const std::optional<GateSums>& sums = sums_[value];
    return sums && sums->activation == UnaryKind::kIdentity ? &*sums : nullptr;
  }

  // False unless the value is a row of constants, or sums that have no activation yet.
  bool add_to(GateSums& total, ValueId value, float factor) const {
    if (const Tensor* tensor = body_.constant(value)) {
      const std::span<const float> row = tensor->values<float>();
      if (row.size() != 1 &&
          (row.size() != total.columns.size() || tensor->shape().back() != std::ssize(row))) {
        return false;
      }
      for (std::size_t i = 0; i < total.columns.size(); ++i)
        total.columns[i].back() += factor * row[i % row.size()];
      return true;
    }
    const GateSums* term = linear(value);
    if (term == nullptr || term->columns.size() != total.columns.size()) return false;
    for (std::size_t i = 0; i < total.columns.size(); ++i)
      add_scaled(total.columns[i], term->columns[i], factor);
    return true;
  }

  [[nodiscard]] std::optional<GateSums> sums_from(const ir::Node& node) const {
    if (const auto* op = node.as<Movement>()) return moved(node, *op);
    if (const auto* op = node.as<MatMul>()) return multiplied(node, *op);
    if (const auto* op = node.as<UnaryMap>()) {
      const GateSums* argument = linear(node.inputs[0]);
      if (argument == nullptr || op->function.kind == UnaryKind::kIdentity) return std::nullopt;
      return GateSums{argument->columns, op->function.kind};
    }
    const auto* op = node.as<BinaryMap>();
    if (op == nullptr || (op->kind != BinaryKind::kAdd && op->kind != BinaryKind::kSub))
      return std::nullopt;
    GateSums total = zeros(shape_of(node.outputs[0])[1]);
    if (!add_to(total, node.inputs[0], 1) ||
        !add_to(total, node.inputs[1], op->kind == BinaryKind::kAdd ? 1 : -1)) {
      return std::nullopt;
    }
    return total;
  }

  [[nodiscard]] std::optional<GateSums> multiplied(const ir::Node& node, const MatMul& op) const {
    const GateSums* left = linear(node.inputs[0]);
    if (left == nullptr || node.inputs.size() != 2 || op.gates > 0) return std::nullopt;
    const Tensor* right = body_.constant(node.inputs[1]);
    if (right == nullptr || right->shape().size() != 2) return std::nullopt;
    const std::span<const float> weights = right->values<float>();
    const Index depth = std::ssize(left->columns);
    const Index columns = shape_of(node.outputs[0])[1];
    GateSums result = zeros(columns);
    for (Index k = 0; k < depth; ++k) {
      for (std::size_t term = 0; term < left->columns[k].size(); ++term) {
        const float factor = left->columns[k][term];  // Nearly all are zero.
        for (Index i = 0; factor != 0 && i < columns; ++i)
          result.columns[i][term] +=
              factor * weights[op.b_is_transposed ? i * depth + k : k * columns + i];
      }
    }
    return result;
  }

  // For slices and joins that pick the same columns from every row.
  [[nodiscard]] std::optional<GateSums> moved(const ir::Node& node, const Movement& op) const {
    const Signature signature(body_, node);
    const auto is_alike = [&](ValueId input) {
      return sums_[input] && sums_[input]->activation == sums_[node.inputs[0]].value().activation;
    };
    if (node.inputs.empty() || !std::ranges::all_of(node.inputs, is_alike)) return std::nullopt;
    if (signature.symbols() != 0) {  // Then the moves are those of one batch among many.
      const AxisUse rows = op.along(signature, 0, 0);
      if (rows.kind != AxisUse::Kind::kIndependent || rows.output != 0) return std::nullopt;
    }
    const Index columns = signature.out().shape[1];
    std::vector<const std::vector<float>*> picked(columns, nullptr);
    Index count = 0;
    bool keeps_rows = true;
    for (const Move& move : op.moves(signature)) {
      if (product(move.extents) == 0) continue;
      const auto& source = sums_[node.inputs[move.input]].value().columns;
      const Nest nest(move.extents, {move.from_strides, move.to_strides});
      nest.for_each_element([&](const Nest::Offsets& at) {
        const Index from = move.from + at[0];
        const Index to = move.to + at[1];
        const auto* column = &source[from % std::ssize(source)];
        const auto* earlier = std::exchange(picked[to % columns], column);
        keeps_rows &=
            from / std::ssize(source) == to / columns && (earlier == nullptr || earlier == column);
        ++count;
      });
    }
    if (!keeps_rows || count != signature.out().elements() ||
        std::ranges::count(picked, nullptr) > 0) {
      return std::nullopt;
    }
    GateSums result{{}, sums_[node.inputs[0]].value().activation};
    for (const auto* column : picked) result.columns.push_back(*column);
    return result;
  }

  // Any value that is no sum or product of others is a factor.
  [[nodiscard]] Polynomial polynomial_of(ValueId value) const {
    if (const std::optional<Polynomial>& expanded = polynomials_[value]) return *expanded;
    const Tensor* tensor = body_.constant(value);
    if (tensor != nullptr && product(tensor->shape()) == 1 && tensor->dtype() == DType::kFloat32)
      return {{Values{}, tensor->values<float>()[0]}};
    return {{Values{value}, 1}};
  }

  void expand(const ir::Node& node) {
    const auto* op = node.as<BinaryMap>();
    if (op == nullptr) return;
    const Polynomial left = polynomial_of(node.inputs[0]);
    const Polynomial right = polynomial_of(node.inputs[1]);
    Polynomial result;
    if (op->kind == BinaryKind::kAdd || op->kind == BinaryKind::kSub) {
      result = left;
      for (const auto& term : right)
        result[term.first] += op->kind == BinaryKind::kAdd ? term.second : -term.second;
    } else if (op->kind == BinaryKind::kMul) {
      for (const auto& a : left) {
        for (const auto& b : right) {
          Values factors(a.first.size() + b.first.size());
          if (factors.size() > 2) return;
          std::ranges::merge(a.first, b.first, factors.begin());
          result[factors] += a.second * b.second;
        }
      }
    }
    if (!result.empty() && result.size() <= kMaxTerms)
      polynomials_[node.outputs[0]] = std::move(result);
  }

  static Values pair_of(ValueId a, ValueId b) { return {std::min(a, b), std::max(a, b)}; }

  // A factor that is a gate with that activation, in a term with `partner` if that is given.
  [[nodiscard]] ValueId factor_of(const Polynomial& sum, UnaryKind activation,
                                  ValueId partner = kAbsent) const {
    for (const auto& term : sum) {
      if (partner != kAbsent && std::ranges::count(term.first, partner) == 0) continue;
      for (const ValueId factor : term.first) {
        const std::optional<GateSums>& sums = sums_[factor];
        if (sums && sums->activation == activation && std::ssize(sums->columns) == units_)
          return factor;
      }
    }
    return kAbsent;
  }

  // A factor that is the tanh of anything.
  [[nodiscard]] ValueId tanh_among(const Polynomial& sum) const {
    for (const auto& term : sum) {
      for (const ValueId factor : term.first) {
        const ir::Node* node = producers_[factor];
        const auto* op = node != nullptr ? node->as<UnaryMap>() : nullptr;
        if (op != nullptr && op->function.kind == UnaryKind::kTanh) return factor;
      }
    }
    return kAbsent;
  }

  void append(CellPattern& cell, const GateSums& gate, float sign = 1) const {
    for (const std::vector<float>& weights : gate.columns) {
      for (Index i = 0; i < features_ + units_; ++i)
        (i < features_ ? cell.input_weights : cell.recurrent_weights).push_back(sign * weights[i]);
      cell.input_bias.push_back(sign * weights.back());
    }
  }

  const ir::Graph& body_;
  int h_;
  Index units_;
  Index features_;
  std::vector<std::optional<GateSums>> sums_;
  std::vector<std::optional<Polynomial>> polynomials_;
  std::vector<const ir::Node*> producers_;
};

// A zero times an infinite weight would have made a NaN that the body does not compute.
bool is_finite(const CellPattern& cell) {
  const auto all_finite = [](const std::vector<float>* values) {
    return std::ranges::all_of(*values, [](float x) { return std::isfinite(x); });
  };
  return std::ranges::all_of(std::array{&cell.input_weights, &cell.recurrent_weights,
                                        &cell.input_bias, &cell.recurrent_bias},
                             all_finite);
}

}  // namespace

std::optional<CellPattern> find_cell_pattern(const ir::Graph& body) {
  const int states = static_cast<int>(body.inputs.size()) - 1;
  for (int h = 0; h < states; ++h) {
    const auto is_next_h = [&](ValueId output) { return output == body.outputs[h]; };
    if (!std::all_of(body.outputs.begin() + states, body.outputs.end(), is_next_h)) continue;
    const CellMatcher matcher(body, h);
    std::optional<CellPattern> cell = states == 2 ? matcher.lstm() : matcher.gru();
    if (cell && is_finite(*cell)) return cell;
  }
  return std::nullopt;
}

}  // namespace rondel::ops
