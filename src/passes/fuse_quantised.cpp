// Each rule rewrites the last node of its pattern. The others are left unused, for pruning.
#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "ir/operator_call.h"
#include "onnx/ops/quantised/quantised.h"
#include "passes/passes.h"
#include "passes/producers.h"
#include "primitives/movement.h"

namespace rondel::passes {
namespace {

using ir::Graph;
using ir::kAbsent;
using ir::Node;
using ir::OperatorCall;
using ir::ValueId;

constexpr std::string_view kScaledProduct = "com.microsoft.MatMulIntegerToFloat";

bool is_call(const Node* node, std::string_view name) {
  const auto* call = node != nullptr ? node->as<OperatorCall>() : nullptr;
  return call != nullptr && call->name == name && !call->lowering && !call->has_selector &&
         node->outputs.size() == 1;
}

ValueId operand(const Node& node, std::size_t input) {
  return input < node.inputs.size() ? node.inputs[input] : kAbsent;
}

// Empty if the attribute is of another kind, which lowering will report.
template <class T>
std::optional<T> attribute_or(const Node& node, std::string_view name, T fallback) {
  const auto& attributes = node.as<OperatorCall>()->attributes;
  const auto found = attributes.find(name);
  if (found == attributes.end()) return fallback;
  const T* value = std::get_if<T>(&found->second);
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

class QuantisedFuser {
 public:
  QuantisedFuser(Graph& graph, const ops::Target& target)
      : graph_(graph), budget_(target), producers_(graph), writers_(graph.values.size(), nullptr) {
    for (const Node& node : graph.nodes) {
      for (const ValueId output : node.outputs) {
        if (output != kAbsent) writers_[output] = &node;
      }
    }
  }

  void run() {
    for (Node& node : graph_.nodes) {
      try {
        if (is_call(&node, "com.microsoft.MatMulNBits")) unpack_blocks(node);
        if (budget_.target().for_gradients) continue;  // Which need the steps apart.
        if (is_call(&node, "Conv")) fuse_convolution(node);
        if (is_call(&node, "MatMul") || is_call(&node, "Gemm")) fuse_product(node);
        if (is_call(&node, "Mul")) fuse_scale(node);
        if (is_call(&node, "Add")) fuse_bias(node);
      } catch (const Error&) {
        continue;  // Lowering reports it, with the node.
      }
    }
  }

 private:
  // The operands of a DequantizeLinear with constant parameters, and the axis that those lie along.
  struct Source {
    ops::Quantised values;
    std::optional<Index> axis;  // Empty if there is one scale for all.
  };

  [[nodiscard]] const Node* writer(ValueId value) const {
    return value != kAbsent && value < std::ssize(writers_) ? writers_[value] : nullptr;
  }

  [[nodiscard]] std::optional<Source> source_of(ValueId value) {
    const Node* node = writer(value);
    if (!is_dequantisation(node) || node->inputs.size() > 3) return std::nullopt;
    ops::Quantised found{operand(*node, 0), operand(*node, 1), operand(*node, 2)};
    const Tensor* levels = graph_.constant(found.levels);
    const Tensor* scale = graph_.constant(found.scale);
    const auto axis = attribute_or<Index>(*node, "axis", 1);
    if (found.levels == kAbsent || scale == nullptr || scale->dtype() != DType::kFloat32 ||
        scale->shape().size() > 1 || !axis || attribute_or<Index>(*node, "block_size", 0) != 0 ||
        // Only a scale of an ordinary size gives the levels back when a convolution divides by it.
        !std::ranges::all_of(scale->values<float>(),
                             [](float s) { return s > 1e-30 && s < 1e30; })) {
      return std::nullopt;
    }
    const Index count = product(scale->shape());
    if (found.zero == kAbsent && levels != nullptr)
      found.zero = graph_.add_constant(Tensor::zeros(levels->dtype(), {count}));
    const Tensor* zero = graph_.constant(found.zero);
    if (zero == nullptr || !ops::is_8_bit(zero->dtype()) || zero->shape().size() > 1 ||
        product(zero->shape()) != count) {
      return std::nullopt;
    }
    return Source{found, count == 1 ? std::nullopt : axis};
  }

  // Whether they are constant, of at least that rank, and have their scales along `axis`, if many.
  [[nodiscard]] bool are_weights(const Source& source, Index min_rank, Index axis) const {
    const Tensor* levels = graph_.constant(source.values.levels);
    const Index rank = levels != nullptr ? std::ssize(levels->shape()) : 0;
    return rank >= min_rank &&
           (!source.axis || *source.axis == axis || *source.axis == axis - rank);
  }

  void fuse_convolution(Node& conv) {
    const auto x = source_of(operand(conv, 0));
    const auto w = source_of(operand(conv, 1));
    const Index groups = attribute_or<Index>(conv, "group", 1).value_or(0);
    if (!x || x->axis || !w || !are_weights(*w, 3, 0) || groups < 1) return;
    if (groups > 1 && graph_.type(w->values.levels).shape[0] / groups < ops::kMinIntegerFilters)
      return;
    auto call = std::make_shared<OperatorCall>(*conv.as<OperatorCall>());
    const std::array parameters{x->values.scale, x->values.zero, w->values.scale, w->values.zero};
    for (std::size_t i = 0; i < parameters.size(); ++i)
      call->attributes[std::string(ops::kQuantisedConvAttributes[i])] =
          *graph_.constant(parameters[i]);
    conv.operation = std::move(call);
    conv.inputs[1] = w->values.levels;
  }

  void fuse_product(Node& product) {
    const bool is_gemm = is_call(&product, "Gemm");
    if (product.inputs.size() > (is_gemm ? 3 : 2) ||
        attribute_or<Index>(product, "transA", 0) != 0 ||
        attribute_or<float>(product, "alpha", 1) != 1 ||
        attribute_or<float>(product, "beta", 1) != 1) {
      return;
    }
    bool is_transposed = is_gemm && attribute_or<Index>(product, "transB", 0) != 0;
    ValueId weights = operand(product, 1);
    if (const Node* turn = writer(weights);
        is_call(turn, "Transpose") && attribute_or<Shape>(*turn, "perm", {1, 0}) == Shape{1, 0}) {
      weights = operand(*turn, 0);
      is_transposed = !is_transposed;
    }
    const auto x = source_of(operand(product, 0));
    const auto w = source_of(weights);
    if (!x || x->axis || !w || !are_weights(*w, 2, is_transposed ? 0 : 1) ||
        graph_.constant(w->values.levels)->shape().size() != 2) {
      return;
    }
    ValueId levels = w->values.levels;
    if (is_transposed) {
      ops::Builder b = budget_.inner();
      levels = graph_.add_constant(
          b.known(ops::transpose(b, b.constant(*graph_.constant(levels)), {1, 0})));
    }
    make_scaled_product(product, product,
                        {x->values.levels, levels, x->values.scale, w->values.scale, x->values.zero,
                         w->values.zero, operand(product, 2)});
  }

  // MatMulInteger, Cast and Mul, as the dynamic quantiser writes them.
  void fuse_scale(Node& multiply) {
    for (std::size_t side = 0; side < 2 && multiply.inputs.size() == 2; ++side) {
      const Node* cast = producers_.sole<OperatorCall>(multiply.inputs[side]);
      if (!is_call(cast, "Cast") || attribute_or<Index>(*cast, "to", 0) != 1) continue;
      const Node* sums = producers_.sole<OperatorCall>(operand(*cast, 0));
      if (!is_call(sums, "MatMulInteger") || sums->inputs.size() > 4) continue;
      ValueId x_scale = multiply.inputs[1 - side];
      ValueId w_scale = kAbsent;
      if (const Node* both = writer(x_scale); is_call(both, "Mul") && both->inputs.size() == 2) {
        const bool is_swapped = graph_.constant(both->inputs[0]) != nullptr;
        x_scale = both->inputs[is_swapped ? 1 : 0];
        w_scale = both->inputs[is_swapped ? 0 : 1];
      } else {
        w_scale = std::exchange(x_scale, graph_.add_constant(Tensor::copy_of<float>({}, {1.0F})));
      }
      return make_scaled_product(multiply, *sums,
                                 {operand(*sums, 0), operand(*sums, 1), x_scale, w_scale,
                                  operand(*sums, 2), operand(*sums, 3), kAbsent});
    }
  }

  void fuse_bias(Node& add) {
    for (std::size_t side = 0; side < 2 && add.inputs.size() == 2; ++side) {
      const Node* product = producers_.sole<OperatorCall>(add.inputs[side]);
      if (!is_call(product, kScaledProduct) || product->inputs.size() > 7 ||
          operand(*product, 6) != kAbsent || graph_.constant(add.inputs[1 - side]) == nullptr) {
        continue;
      }
      ir::Values inputs = product->inputs;
      inputs.resize(7, kAbsent);
      inputs[6] = add.inputs[1 - side];
      return make_scaled_product(add, *product, std::move(inputs));
    }
  }

  static void make_scaled_product(Node& last, const Node& named_after, ir::Values inputs) {
    auto call = std::make_shared<OperatorCall>(*named_after.as<OperatorCall>());
    call->name = kScaledProduct;
    call->own_inputs = static_cast<int>(inputs.size());
    call->attributes.clear();
    last = {named_after.label, std::move(call), std::move(inputs), last.outputs,
            named_after.annotation};
  }

  // Plans then see the same weights, and so share one packed copy.
  void unpack_blocks(Node& node) {
    ops::Builder b = budget_.inner();
    ir::Values inputs(node.inputs.size(), kAbsent);
    for (std::size_t i = 1; i < std::min<std::size_t>(inputs.size(), 5); ++i) {
      if (node.inputs[i] == kAbsent) continue;
      if (graph_.constant(node.inputs[i]) == nullptr) return;
      inputs[i] = b.constant(*graph_.constant(node.inputs[i]));
    }
    const Tensor weights = b.known(ops::unpacked_weights({b, *node.as<OperatorCall>(), inputs, 1}));
    node.inputs[1] = graph_.add_constant(weights);
  }

  Graph& graph_;
  ops::Builder budget_;
  Producers producers_;
  std::vector<const Node*> writers_;  // For each value that the graph had at the start.
};

}  // namespace

bool is_dequantisation(const Node* node) {
  return is_call(node, "DequantizeLinear") || is_call(node, "com.microsoft.DequantizeLinear");
}

void fuse_quantised(Graph& imported, const ops::Target& target) {
  const auto starts_a_pattern = [](const Node& node) {
    return is_dequantisation(&node) || is_call(&node, "MatMulInteger") ||
           is_call(&node, "com.microsoft.MatMulNBits");
  };
  if (std::ranges::none_of(imported.nodes, starts_a_pattern)) return;
  QuantisedFuser(imported, target).run();
  imported.prune();
  fold_constants(imported, target);
}

}  // namespace rondel::passes
