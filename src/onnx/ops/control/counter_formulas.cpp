#include "onnx/ops/control/counter_formulas.h"

#include <algorithm>

#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/length_tensor.h"
#include "primitives/movement.h"

namespace rondel::ops {
namespace {

std::optional<Dim> only_number(const Builder& b, ValueId value) {
  const std::optional<Dims> elements = b.elements_of(value);
  return elements && elements->size() == 1 ? std::optional(elements->front()) : std::nullopt;
}

}  // namespace

// Each integer state is first taken to count. Those that turn out not to are struck out.
CounterFormulas::CounterFormulas(Builder& outer, Builder& body,
                                 const std::map<ValueId, BodyInput>& inputs, ValueId number)
    : body_(body) {
  std::map<ValueId, Formula> assumed{{number, {0, true}}};
  for (const auto& [state, input] : inputs) {
    if (input.next == kAbsent || kind_of(body.dtype(state)) != 'i') continue;
    if (const std::optional<Dim> first = only_number(outer, input.outside))
      assumed[state] = {*first, true};
  }
  const auto does_not_count = [&](const auto& entry) {
    if (entry.first == number) return false;
    const std::optional<Formula> next = of(inputs.at(entry.first).next);
    return !next || !next->rises || !next->first.is(entry.second.first + 1);
  };
  do {
    counters_ = assumed;
    derive();
  } while (std::erase_if(assumed, does_not_count) > 0);
}

void CounterFormulas::derive() {
  ends_.clear();
  for (const ir::Node& node : body_.graph().nodes) {
    if (node.inputs.empty() || node.inputs.size() > 2 || node.outputs.size() != 1) continue;
    const ValueId result = node.outputs[0];
    const DType dtype = body_.dtype(node.inputs[0]);
    const auto* map = node.as<ScalarMap>();
    const auto computes = [&](ScalarMap::Row row) { return map != nullptr && map->row() == row; };
    const auto left_ends = ends_.find(node.inputs.front());
    const auto right_ends = ends_.find(node.inputs.back());
    if (left_ends != ends_.end() && right_ends != ends_.end()) {
      if (node.as<Reshape>() == nullptr && !computes(conjunction_row())) continue;
      std::vector<Dim> both = left_ends->second;
      if (left_ends != right_ends && both.size() + right_ends->second.size() > kMaxLengthElements)
        continue;
      if (left_ends != right_ends)
        both.insert(both.end(), right_ends->second.begin(), right_ends->second.end());
      ends_[result] = std::move(both);
      continue;
    }
    const std::optional<Formula> left = of(node.inputs.front());
    const std::optional<Formula> right = of(node.inputs.back());
    if (!left || !right || !(left->rises || right->rises)) continue;
    if (node.inputs.size() == 1) {
      if (node.as<Reshape>() != nullptr ||
          (map != nullptr && computes(casting_row(dtype, body_.dtype(result)))))
        counters_[result] = *left;
    } else if (left->rises != right->rises) {
      if (computes(combining_row(kernels::BinaryKind::kAdd, dtype)))
        counters_[result] = {left->first + right->first, true};
      if (left->rises && computes(less_row(dtype)))
        ends_[result] = {right->first - left->first + 1};
    }
  }
}

std::optional<CounterFormulas::Formula> CounterFormulas::of(ValueId value) const {
  if (const auto found = counters_.find(value); found != counters_.end()) return found->second;
  const std::optional<Dim> fixed = only_number(body_, value);
  return fixed ? std::optional(Formula{*fixed}) : std::nullopt;
}

std::optional<Dim> CounterFormulas::passes(ValueId condition, const Dim& most) const {
  Dim count = most;
  if (const auto found = ends_.find(condition); found != ends_.end()) {
    for (const Dim& end : found->second) count = std::min(count, std::max<Dim>(end, 1));
  } else if (only_number(body_, condition).value_or(0).is(0)) {
    return std::nullopt;
  }
  for (const auto& [value, formula] : counters_) {
    const DType dtype = body_.dtype(value);
    if (!survives_cast(formula.first, dtype, dtype) ||
        !survives_cast(formula.first + count, dtype, dtype))
      return std::nullopt;
  }
  return count;
}

}  // namespace rondel::ops
