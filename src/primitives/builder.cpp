#include "primitives/builder.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/fail.h"
#include "base/interruption.h"
#include "base/memory.h"
#include "primitives/length_tensor.h"
#include "primitives/movement.h"
#include "primitives/strided_copy.h"

namespace rondel::ops {
namespace {

// A result that is larger than this and has more elements than its inputs, such as zeros for a
// whole sequence, is left to each run, so that a plan's size does not grow with its input's.
constexpr Index kMaxGrowthBytes = 1 << 18;
// Each insertion copies the list of them.
constexpr Index kMaxRuns = 4096;

}  // namespace

bool is_lengths(const TensorType& type) noexcept {
  return (type.dtype == DType::kInt64 || type.dtype == DType::kInt32) &&
         type.elements() <= kMaxLengthElements;
}

Shape integers_in(const Tensor& tensor) {
  const auto widen = [](auto values) { return Shape(values.begin(), values.end()); };
  return tensor.dtype() == DType::kInt32 ? widen(tensor.values<std::int32_t>())
                                         : widen(tensor.values<Index>());
}

std::optional<Tensor> Builder::constant_of(ValueId value) const {
  const auto found = elements_.find(value);
  if (found == elements_.end() || found->second.symbols() != 0)
    return graph_.values[value].constant;
  return whole_numbers(graph_.values[value].type,
                       found->second.present());  // They have been pinned since.
}

std::optional<Dims> Builder::elements_of(ValueId value) const {
  if (const auto found = elements_.find(value); found != elements_.end()) return found->second;
  const Tensor* tensor = graph_.constant(value);
  if (tensor == nullptr || product(tensor->shape()) > kMaxLengthElements) return std::nullopt;
  const std::optional<Shape> numbers = as_whole_numbers(*tensor);
  return numbers ? std::optional<Dims>(*numbers) : std::nullopt;
}

std::optional<Dim> Builder::fill_of(ValueId value) const {
  if (const auto found = fills_.find(value); found != fills_.end()) return found->second;
  std::optional<Dims> all = elements_of(value);
  if (const Tensor* tensor = graph_.constant(value);
      !all && tensor != nullptr && kind_of(dtype(value)) == 'i')
    all = as_whole_numbers(*tensor);
  if (!all || all->empty() ||
      !std::ranges::all_of(*all, [&](const Dim& d) { return d.is(all->front()); }))
    return std::nullopt;
  return all->front();
}

ValueId Builder::tensor_of(DType dtype, const Shape& shape, Dims elements) {
  if (std::ssize(elements) > kMaxLengthElements) (void)elements.pin();
  if (elements.symbols() == 0 || std::ssize(elements) > kMaxLengthElements)
    return constant(whole_numbers({dtype, shape}, elements.present()));
  const ValueId value = graph_.add_value({dtype, shape});
  graph_.nodes.push_back({origin.label, std::make_shared<LengthTensor>(elements), {}, {value}});
  elements_.emplace(value, std::move(elements));
  from_lengths_.insert(value);
  return value;
}

ValueId Builder::bring_in(Builder& outer, ValueId value, Values& sources) {
  if (const auto tensor = outer.constant_of(value)) return constant(*tensor);
  if (outer.holds_lengths(value))
    return tensor_of(outer.dtype(value), outer.shape(value), outer.elements_.at(value));
  sources.push_back(value);
  const ValueId input = graph_.add_input(outer.symbolic_type(value));
  if (const auto fill = outer.fill_of(value)) set_fill(input, *fill);
  if (outer.is_known(value)) {
    from_lengths_.insert(input);
    known_outside_[input] = {&outer, value};
  }
  return input;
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
  builder.lengths_ = lengths_;
  return builder;
}

// The value itself if it is known, and otherwise one that stands for it.
ValueId Builder::answer_to(ValueId value) {
  if (is_known(value)) return value;
  if (!can_ask_ && !predict) {
    fail(ErrorCode::kUnsupported,
         "inside the body of a Scan or a step net, a shape may not depend on values that are "
         "computed at run time");
  }
  if (!answered_.contains(value))
    answered_.emplace(value, can_ask_ ? ask({{value}}) : constant(predict(value)));
  return answered_.at(value);
}

Tensor Builder::known(ValueId value) {
  value = answer_to(value);
  if (graph_.constant(value) == nullptr) compute_from_lengths(value);
  return *graph_.constant(value);
}

Dims Builder::known_dims(ValueId value) {
  value = answer_to(value);
  return holds_lengths(value) ? elements_.at(value) : Dims(integers_in(known(value)));
}

// Turns the value, and those that it is computed from, into constants.
void Builder::compute_from_lengths(ValueId value) {
  std::set<ValueId> wanted{value};
  std::vector<ir::Node> needed;
  for (std::size_t at = graph_.nodes.size(); at-- > 0;) {
    ir::Node& node = graph_.nodes[at];
    if (std::ranges::none_of(node.outputs, [&](ValueId v) { return wanted.contains(v); })) continue;
    wanted.insert(node.inputs.begin(), node.inputs.end());
    needed.push_back(std::exchange(node, {}));
  }
  std::ranges::reverse(needed);
  std::erase_if(graph_.nodes, [](const ir::Node& node) { return !node.operation; });
  for (const auto& [input, source] : known_outside_) {
    if (!wanted.contains(input)) continue;
    graph_.values[input].constant = source.first->known(source.second);
    graph_.values[input].dims.clear();
  }
  for (const ir::Node& node : needed) {
    (void)node.as<Primitive>()->parameters().pin();
    for (const ValueId output : node.outputs) {
      (void)std::exchange(graph_.values[output].dims, {}).pin();
      elements_.erase(output);
    }
    compute(node);
  }
}

ValueId Builder::ask(ValueNeeded needed) {
  if (answers_.empty()) throw std::move(needed);
  const Tensor& answer = std::exchange(answers_, answers_.subspan(1)).front();
  if (!needed.loop) (void)shape(needed.values[0]);
  if (!is_lengths(type_of(answer))) return constant(answer);
  Dims elements;
  for (const Index element : integers_in(answer))
    elements.push_back(lengths_->add(element, frees_answers_));
  return tensor_of(answer.dtype(), answer.shape(), std::move(elements));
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
                     SymbolicTypes outputs) {
  check_interruption();
  ir::Node node{origin.label, std::move(operation), std::move(inputs), {}, origin.annotation};
  for (SymbolicType& type : outputs) {
    // So whether an extent is 0 or 1 never depends on the lengths, in any later pass or kernel.
    for (Dim& extent : type.shape) {
      if (!extent.is_constant() && extent < 2 && extent == extent.present())
        extent = extent.present();
    }
    node.outputs.push_back(graph_.add_value(std::move(type)));
    check(graph_.values.back().type);
  }
  if (fold(node) || fold_lengths(node)) return node.outputs;
  const auto* primitive = node.as<Primitive>();
  const bool is_from_lengths =
      primitive != nullptr && primitive->is_foldable() && !node.inputs.empty() &&
      std::ranges::all_of(node.inputs, [&](ValueId input) { return is_known(input); });
  if (is_from_lengths) from_lengths_.insert(node.outputs.begin(), node.outputs.end());
  const bool floats = std::ranges::any_of(
      node.inputs, [&](ValueId input) { return !is_known(input) && depends_on_floats(input); });
  depends_on_floats_.resize(graph_.values.size());
  for (const ValueId output : node.outputs) depends_on_floats_[output] = floats;
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

bool Builder::fold(const ir::Node& node) {
  const auto total = [&](const Values& values, Index (TensorType::*size)() const noexcept) {
    Index sum = 0;
    for (const ValueId value : values) sum += (graph_.values[value].type.*size)();
    return sum;
  };
  const Index output_bytes = total(node.outputs, &TensorType::bytes);
  if (output_bytes == 0) {  // So no kernel ever has to handle an empty output.
    for (const ValueId output : node.outputs) {
      (void)std::exchange(graph_.values[output].dims, {}).pin();
      graph_.values[output].constant = allocate(graph_.type(output));
    }
    return true;
  }
  const auto is_constant = [&](ValueId value) { return graph_.constant(value) != nullptr; };
  if (node.inputs.empty() || !std::ranges::all_of(node.inputs, is_constant)) return false;
  const auto* primitive = node.as<Primitive>();
  const Signature signature(graph_, node);
  if (primitive == nullptr || !primitive->is_foldable() || signature.symbols() != 0) return false;
  if (const auto offset = primitive->view_offset(signature)) {
    graph_.values[node.outputs[0]].constant =
        signature.constant(0)->view(signature.out().shape, *offset);
    return true;
  }
  if (output_bytes > kMaxGrowthBytes &&
      total(node.outputs, &TensorType::elements) > total(node.inputs, &TensorType::elements)) {
    return false;
  }
  compute(node);
  return true;
}

// Lengths that are only moved stay symbols. The moves are made on their positions.
bool Builder::fold_lengths(const ir::Node& node) {
  const auto has_lengths = [&](ValueId value) {
    return holds_lengths(value) || fills_.contains(value);
  };
  if (std::ranges::none_of(node.inputs, has_lengths)) return false;
  const auto* movement = node.as<Movement>();
  if (movement == nullptr) return false;
  const ValueId output = node.outputs[0];
  const Signature signature(graph_, node);
  const Index count = signature.out().elements();
  if (const auto fill = node.inputs.size() == 1 ? fill_of(node.inputs[0]) : std::nullopt)
    set_fill(output, *fill);
  if (signature.symbols() != 0 || count > kMaxLengthElements) return false;
  Dims sources;
  Shape positions(kMaxLengthElements * node.inputs.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::vector<Operand> operands;
  for (const ValueId input : node.inputs) {
    const std::optional<Dims> elements = elements_of(input);
    if (!elements) return false;
    operands.push_back({reinterpret_cast<std::byte*>(&positions[sources.size()])});
    sources = joined(std::move(sources), *elements);
  }
  Shape picked(count);
  const Operand result{reinterpret_cast<std::byte*>(picked.data())};
  compile_moves(movement->moves(signature), sizeof(Index), target_.kernels)
      .run({.inputs = operands.data(), .outputs = &result});
  Dims elements;
  for (const Index position : picked) elements.push_back(sources[position]);
  if (elements.symbols() == 0) {
    graph_.values[output].constant = whole_numbers(signature.out(), elements.present());
    fills_.erase(output);
    return true;
  }
  graph_.nodes.push_back({node.label, std::make_shared<LengthTensor>(elements), {}, {output}});
  elements_.emplace(output, std::move(elements));
  from_lengths_.insert(output);
  return true;
}

// Runs a primitive on constants, which its outputs become.
void Builder::compute(const ir::Node& node) {
  const Kernel kernel = node.as<Primitive>()->compile({graph_, node}, target_);
  std::vector<Operand> operands;
  for (std::uint32_t packed = kernel.packed_inputs; const ValueId input : node.inputs) {
    Tensor& constant = *graph_.values[input].constant;
    operands.push_back({(packed & 1) != 0 ? nullptr : constant.mutable_bytes().data()});
    packed >>= 1;
  }
  for (const ValueId output : node.outputs) {
    ir::Value& value = graph_.values[output];
    operands.push_back({value.constant.emplace(allocate(value.type)).mutable_bytes().data()});
  }
  check_memory(target_.limits, kernel.scratch_bytes, "the computed constants");
  const auto scratch = allocate_aligned(kernel.scratch_bytes);
  kernel.run({.inputs = operands.data(),
              .outputs = operands.data() + node.inputs.size(),
              .scratch = scratch.get()});
}

}  // namespace rondel::ops
