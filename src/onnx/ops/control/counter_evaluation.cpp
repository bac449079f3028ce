#include "onnx/ops/control/counter_evaluation.h"

#include <algorithm>
#include <set>

#include "base/memory.h"

namespace rondel::ops {

CounterEvaluator::CounterEvaluator(Builder& outer, Builder& body,
                                   const std::map<ValueId, BodyInput>& inputs, ValueId number)
    : outer_(outer),
      body_(body),
      inputs_(inputs),
      tensors_{{number, Tensor::zeros(DType::kInt64, {})}},
      number_(tensors_[number].mutable_values<Index>().data()) {}

// A builder numbers the values in the order of their nodes.
const ir::Node& CounterEvaluator::producer_of(ValueId value) const {
  return *std::ranges::partition_point(
      body_.graph().nodes, [&](const ir::Node& node) { return node.outputs.back() < value; });
}

// Empty if the value cannot be evaluated, whatever its sources are.
std::optional<Values> CounterEvaluator::sources_of(ValueId value, bool may_ask) const {
  constexpr Index kMaxElements = 64;
  if (body_.graph().constant(value) != nullptr) return Values{};
  if (body_.graph().symbols(value) != 0) return std::nullopt;
  const Index elements = body_.type(value).elements();
  if (elements > kMaxElements) return std::nullopt;
  if (const auto input = inputs_.find(value); input != inputs_.end()) {
    const auto [outside, next] = input->second;
    const bool is_cheap = may_ask && elements == 1 && !outer_.depends_on_floats(outside);
    if (!is_cheap && !outer_.is_known(outside)) return std::nullopt;
    return next == kAbsent ? Values{} : Values{next};
  }
  const ir::Node& node = producer_of(value);
  const auto* primitive = node.as<Primitive>();
  if (primitive == nullptr || !primitive->is_foldable()) return std::nullopt;
  Values sources = node.inputs;
  sources.insert(sources.end(), node.outputs.begin(), node.outputs.end());
  return sources;
}

bool CounterEvaluator::include(ValueId value, bool may_ask) {
  std::set<ValueId> added;
  for (Values pending{value}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    if (includes(next) || !added.insert(next).second) continue;
    const std::optional<Values> sources = sources_of(next, may_ask);
    if (!sources) return false;
    pending.insert(pending.end(), sources->begin(), sources->end());
  }
  for (const ValueId own : added) {
    const TensorType type = body_.type(own);
    if (const auto input = inputs_.find(own); input != inputs_.end()) {
      tensors_[own] =
          Tensor::copy_bytes(type.dtype, type.shape, outer_.known(input->second.outside).bytes());
    } else {
      const Tensor* constant = body_.graph().constant(own);
      tensors_[own] = constant != nullptr ? *constant : Tensor(type.dtype, type.shape);
    }
  }
  for (const ValueId own : added) {
    const auto input = inputs_.find(own);
    if (input == inputs_.end()) {
      if (body_.graph().constant(own) == nullptr && producer_of(own).outputs[0] == own)
        add_step(producer_of(own));
    } else if (input->second.next != kAbsent) {
      const Tensor& state = tensors_[own];
      links_.push_back({state, tensors_[input->second.next], Tensor(state.dtype(), state.shape())});
    }
  }
  return true;
}

void CounterEvaluator::add_step(const ir::Node& node) {
  (void)node.as<Primitive>()->parameters().pin();
  Step& step =
      steps_[&node] = {node.as<Primitive>()->compile({body_.graph(), node}, body_.target())};
  for (const ValueId input : node.inputs)
    step.inputs.push_back({tensors_[input].mutable_bytes().data()});
  for (const ValueId output : node.outputs)
    step.outputs.push_back({tensors_[output].mutable_bytes().data()});
  step.scratch = allocate_aligned(step.kernel.scratch_bytes);
}

void CounterEvaluator::run_pass() {
  for (const auto& [node, step] : steps_) {
    step.kernel.run({.inputs = step.inputs.data(),
                     .outputs = step.outputs.data(),
                     .scratch = step.scratch.get()});
  }
}

void CounterEvaluator::advance() {
  for (Link& link : links_) std::ranges::copy(link.next.bytes(), link.held.mutable_bytes().begin());
  for (Link& link : links_)
    std::ranges::copy(link.held.bytes(), link.state.mutable_bytes().begin());
  ++*number_;
}

}  // namespace rondel::ops
