#include "primitives/builder.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/memory.h"

namespace rondel::ops {
namespace {

// A result that is larger than this and has more elements than its inputs, such as zeros for a
// whole sequence, is left to each run, so that a plan's size does not grow with its input's.
constexpr Index kMaxGrowthBytes = 1 << 18;
// Each insertion copies the list of them.
constexpr Index kMaxRuns = 4096;

}  // namespace

std::optional<Tensor> Builder::constant_of(ValueId value) const {
  return graph_.values[value].constant;
}

std::optional<float> Builder::scalar_of(ValueId value) const {
  const Tensor* tensor = graph_.constant(value);
  if (tensor == nullptr || tensor->dtype() != DType::kFloat32 || product(tensor->shape()) != 1) {
    return std::nullopt;
  }
  return tensor->values<float>()[0];
}

Builder Builder::inner() const {
  Builder builder(target_);
  builder.spent_ = spent_;
  return builder;
}

Tensor Builder::known(ValueId value) {
  if (const Tensor* tensor = graph_.constant(value)) return *tensor;
  if (!can_ask_ && !predict) {
    fail(ErrorCode::kUnsupported,
         "inside the body of a Scan or a step net, a shape may not depend on values that are "
         "computed at run time");
  }
  if (!answered_.contains(value))
    answered_.emplace(value, can_ask_ ? ask({{value}}) : predict(value));
  return answered_.at(value);
}

Tensor Builder::ask(ValueNeeded needed) {
  if (answers_.empty()) throw std::move(needed);
  return std::exchange(answers_, answers_.subspan(1)).front();
}

ValueId Builder::sequence(Sequence contents) {
  if (std::ssize(contents.runs) > kMaxRuns) {
    fail(ErrorCode::kLimitExceeded, "a sequence may change its items' shape at most {} times",
         kMaxRuns);
  }
  const ValueId value = constant(Tensor::zeros(DType::kFloat32, {0}));  // It only holds the place.
  sequences_.emplace(value, std::move(contents));
  return value;
}

const Sequence* Builder::sequence_of(ValueId value) const {
  const auto found = sequences_.find(value);
  return found == sequences_.end() ? nullptr : &found->second;
}

Tensor Builder::allocate(const TensorType& type) {
  check(type);
  check_memory(target_.limits, spent_->constant_bytes += type.bytes(), "the computed constants");
  return {type.dtype, type.shape};
}

bool Builder::depends_on_floats(ValueId value) const {
  return kind_of(dtype(value)) == 'f' ||
         (value < std::ssize(depends_on_floats_) && depends_on_floats_[value]);
}

Values Builder::emit(std::shared_ptr<const ir::Operation> operation, Values inputs,
                     const std::vector<TensorType>& outputs) {
  ir::Node node{origin.label, std::move(operation), std::move(inputs), {}, origin.annotation};
  for (const TensorType& type : outputs) {
    check(type);
    node.outputs.push_back(graph_.add_value(type));
  }
  if (fold(node)) return node.outputs;
  const bool floats = std::ranges::any_of(node.inputs, [&](ValueId input) {
    return graph_.constant(input) == nullptr && depends_on_floats(input);
  });
  depends_on_floats_.resize(graph_.values.size());
  for (const ValueId output : node.outputs) depends_on_floats_[output] = floats;
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

bool Builder::fold(const ir::Node& node) {
  const auto total = [&](const Values& values, Index (TensorType::*size)() const noexcept) {
    Index sum = 0;
    for (const ValueId value : values) sum += (graph_.type(value).*size)();
    return sum;
  };
  const auto allocate_outputs = [&] {
    std::vector<Operand> operands;
    for (const ValueId output : node.outputs) {
      ir::Value& value = graph_.values[output];
      operands.push_back({value.constant.emplace(allocate(value.type)).mutable_bytes().data()});
    }
    return operands;
  };
  const Index output_bytes = total(node.outputs, &TensorType::bytes);
  if (output_bytes == 0) {  // So no kernel ever has to handle an empty output.
    allocate_outputs();
    return true;
  }

  const auto* primitive = node.as<Primitive>();
  const auto is_constant = [&](ValueId value) { return graph_.constant(value) != nullptr; };
  if (primitive == nullptr || !primitive->is_foldable() || node.inputs.empty() ||
      !std::ranges::all_of(node.inputs, is_constant)) {
    return false;
  }
  const Signature signature(graph_, node);
  if (const auto offset = primitive->view_offset(signature)) {
    graph_.values[node.outputs[0]].constant =
        signature.constant(0)->view(signature.out().shape, *offset);
    return true;
  }
  if (output_bytes > kMaxGrowthBytes &&
      total(node.outputs, &TensorType::elements) > total(node.inputs, &TensorType::elements)) {
    return false;
  }

  const Kernel kernel = primitive->compile(signature, target_);
  std::vector<Operand> inputs;
  for (const ValueId input : node.inputs) {
    inputs.push_back({graph_.values[input].constant->mutable_bytes().data()});
  }
  const std::vector<Operand> outputs = allocate_outputs();
  check_memory(target_.limits, kernel.scratch_bytes, "the computed constants");
  const auto scratch = allocate_aligned(kernel.scratch_bytes);
  kernel.run({.inputs = inputs.data(), .outputs = outputs.data(), .scratch = scratch.get()});
  return true;
}

}  // namespace rondel::ops
