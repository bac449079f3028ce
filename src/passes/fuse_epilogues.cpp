// Each rule rewrites the last node of its pattern. The others are left unused, for pruning.
#include "passes/passes.h"
#include "passes/producers.h"
#include "primitives/elementwise.h"
#include "primitives/matmul.h"
#include "primitives/plane_convolution.h"
#include "primitives/plane_pool.h"

namespace rondel::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::ValueId;
using kernels::BinaryKind;
using kernels::UnaryKind;

class Fuser {
 public:
  explicit Fuser(Graph& graph) : graph_(graph), producers_(graph) {}

  void run() {
    for (Node& node : graph_.nodes) {
      if (is(&node, BinaryKind::kAdd)) fuse_bias(node);
      if (is(&node, BinaryKind::kMul) || is(&node, BinaryKind::kDiv)) fuse_swish(node);
      if (node.as<ops::Float16Cast>() != nullptr) skip_round_trip(node);
    }
    graph_.prune();
    const Producers producers(graph_);  // A swish now reads its input once, not twice.
    for (Node& node : graph_.nodes) {
      if (node.as<ops::UnaryMap>() != nullptr) fuse_activation(producers, node);
      if (node.as<ops::PlanePool>() != nullptr) fuse_pool(producers, node);
    }
  }

 private:
  static bool is(const Node* node, BinaryKind kind) {
    const auto* op = node != nullptr ? node->as<ops::BinaryMap>() : nullptr;
    return op != nullptr && op->kind == kind;
  }

  [[nodiscard]] const Node* sole(ValueId value, BinaryKind kind) const {
    const Node* node = producers_.sole<ops::BinaryMap>(value);
    return is(node, kind) ? node : nullptr;
  }

  // The constant in `x op constant`, if it is one number that leaves x's shape as it is.
  [[nodiscard]] std::optional<float> scalar_operand(const Node& node) const {
    const Tensor* tensor = graph_.constant(node.inputs[1]);
    if (tensor == nullptr || product(tensor->shape()) != 1 ||
        !graph_.dims(node.inputs[0]).is(graph_.dims(node.outputs[0]))) {
      return std::nullopt;
    }
    return tensor->values<float>()[0];
  }

  void fuse_bias(Node& add) const {
    for (const int side : {0, 1}) {
      const Node* product = producers_.sole<ops::MatMul>(add.inputs[side]);
      const ValueId bias = add.inputs[1 - side];
      const Dims result = graph_.dims(add.outputs[0]);
      if (product == nullptr || graph_.constant(bias) == nullptr ||
          !graph_.dims(add.inputs[side]).is(result)) {
        continue;
      }
      const auto& op = *product->as<ops::MatMul>();
      if (op.has_bias || op.gates > 0 || op.activation.kind != UnaryKind::kIdentity) continue;
      const TensorType& row = graph_.type(bias);
      if (row.rank() == 0 || !result.back().is(row.elements()) ||
          row.shape.back() != row.elements())
        continue;
      auto biased = std::make_shared<ops::MatMul>(op);
      biased->has_bias = true;
      add = {product->label, std::move(biased), product->inputs, add.outputs, product->annotation};
      add.inputs.insert(add.inputs.begin() + 2, bias);
      return;
    }
  }

  // x · Sigmoid(x), x · HardSigmoid(x), or x · Clip(x + a, 0, b) / b.
  void fuse_swish(Node& last) const {
    const bool divides = is(&last, BinaryKind::kDiv);
    const Node* multiply = divides ? sole(last.inputs[0], BinaryKind::kMul) : &last;
    for (int side = 0; side < 2 && multiply != nullptr; ++side) {
      const ValueId x = multiply->inputs[side];
      const Node* gate = producers_.sole<ops::UnaryMap>(multiply->inputs[1 - side]);
      if (gate == nullptr) continue;
      kernels::Unary f = gate->as<ops::UnaryMap>()->function;
      if (divides) {
        const Node* add = sole(gate->inputs[0], BinaryKind::kAdd);
        const auto shift =
            add != nullptr && add->inputs[0] == x ? scalar_operand(*add) : std::nullopt;
        if (!shift || f.kind != UnaryKind::kClip || f.alpha != 0 || f.beta <= 0 ||
            scalar_operand(last) != f.beta)
          continue;
        f = {UnaryKind::kHardSwish, 1 / f.beta, *shift / f.beta};
      } else {
        const bool is_hard = f.kind == UnaryKind::kHardSigmoid;
        if ((!is_hard && f.kind != UnaryKind::kSigmoid) || gate->inputs[0] != x) continue;
        f.kind = is_hard ? UnaryKind::kHardSwish : UnaryKind::kSwish;
      }
      last = {last.label, std::make_shared<ops::UnaryMap>(f), {x}, last.outputs, last.annotation};
      return;
    }
  }

  // Of three conversions in a row the last two undo each other, as at a float16 output.
  void skip_round_trip(Node& cast) const {
    const Node* second = producers_.sole<ops::Float16Cast>(cast.inputs[0]);
    if (second == nullptr) return;
    if (const Node* first = producers_.sole<ops::Float16Cast>(second->inputs[0]))
      cast.inputs = first->inputs;
  }

  static void fuse_activation(const Producers& producers, Node& unary) {
    const Node* before = producers.sole<ops::ActivatedPrimitive>(unary.inputs[0]);
    if (before == nullptr) return;
    const std::shared_ptr<ops::ActivatedPrimitive> fused =
        before->as<ops::ActivatedPrimitive>()->clone();
    const auto* product = before->as<ops::MatMul>();
    if (fused->activation.kind != UnaryKind::kIdentity || (product != nullptr && product->has_mask))
      return;
    if (const auto* convolution = before->as<ops::PlaneConvolution>();
        convolution != nullptr && convolution->pools) {
      return;
    }
    fused->activation = unary.as<ops::UnaryMap>()->function;
    unary = {before->label, fused, before->inputs, unary.outputs, before->annotation};
  }

  // The maximum of each 2x2, after a convolution.
  void fuse_pool(const Producers& producers, Node& pool) const {
    const Node* before = producers.sole<ops::PlaneConvolution>(pool.inputs[0]);
    if (before == nullptr) return;
    const auto& pooling = *pool.as<ops::PlanePool>();
    const auto& convolution = *before->as<ops::PlaneConvolution>();
    const auto halves = [](const ops::WindowAxis& axis) {
      return axis.taps == 2 && axis.stride == 2 && axis.dilation == 1 && axis.pad_front == 0;
    };
    if (pooling.kind != ops::PlanePool::Kind::kMax ||
        !std::ranges::all_of(pooling.window, halves) || convolution.pools ||
        convolution.window[0].spacing * convolution.window[1].spacing > 1) {
      return;
    }
    const Dims from = graph_.dims(pool.inputs[0]);
    const Dims to = graph_.dims(pool.outputs[0]);
    if (to[2] != from[2] / 2 || to[3] != from[3] / 2) return;
    auto fused = std::make_shared<ops::PlaneConvolution>(convolution);
    fused->pools = true;
    pool = {before->label, std::move(fused), before->inputs, pool.outputs, before->annotation};
  }

  Graph& graph_;
  Producers producers_;
};

}  // namespace

void fuse_epilogues(Graph& lowered) { Fuser(lowered).run(); }

}  // namespace rondel::passes
