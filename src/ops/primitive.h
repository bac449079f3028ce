// The few operations that every ONNX operator is lowered to.
#pragma once

#include <optional>
#include <vector>

#include "base/limit_checks.h"
#include "graph/graph.h"
#include "kernels/kernels.h"
#include "ops/kernel.h"

namespace rondel::ops {

class WeightCache;

// What a session compiles for.
struct Target {
  const kernels::Kernels& kernels;
  WeightCache& weights;
  int threads = 1;  // The most that any call will bring.
  kernels::Precision precision = kernels::Precision::kFp32;
  Limits limits = checked_limits({});
};

// A node's shapes and constants.
class Signature {
 public:
  Signature(const graph::Graph& graph, const graph::Node& node) : graph_(graph), node_(node) {}

  [[nodiscard]] int inputs() const noexcept { return static_cast<int>(node_.inputs.size()); }
  [[nodiscard]] const TensorType& in(int i) const { return graph_.type(node_.inputs[i]); }
  [[nodiscard]] const TensorType& out(int i = 0) const { return graph_.type(node_.outputs[i]); }
  [[nodiscard]] const Tensor* constant(int i) const { return graph_.constant(node_.inputs[i]); }

 private:
  const graph::Graph& graph_;
  const graph::Node& node_;
};

// Says that slice i of the output depends only on slice i of the inputs, along these axes.
struct SliceAxes {
  static constexpr Index kWhole = -1;  // Every slice needs all of this input.
  std::vector<Index> inputs;
  Index output = 0;
};

class Primitive : public graph::Operation {
 public:
  // Lowering has checked the signature. The kernel may outlive it, and this object.
  [[nodiscard]] virtual Kernel compile(const Signature& node, const Target& target) const = 0;

  // Whether it may be run while planning, if its inputs are constants.
  [[nodiscard]] virtual bool is_foldable() const { return true; }

  // If the output is a run of the first input's elements, where that run starts.
  [[nodiscard]] virtual std::optional<Index> view_offset(const Signature& /*node*/) const {
    return std::nullopt;
  }

  // Whether the work separates along `axis` of `input`. If so, compile() also serves the signature
  // with those axes cut to one slice, which lets the node move into a loop over that axis.
  [[nodiscard]] virtual std::optional<SliceAxes> slice_along(const Signature& /*node*/,
                                                             int /*input*/, Index /*axis*/) const {
    return std::nullopt;
  }
};

// A primitive that no pass needs to look into.
class OpaquePrimitive final : public Primitive {
 public:
  using Compile = std::function<Kernel(const Signature&, const Target&)>;
  explicit OpaquePrimitive(Compile compile) : compile_(std::move(compile)) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override {
    return compile_(node, target);
  }

 private:
  Compile compile_;
};

// A primitive that can apply an activation to its output while that is still in cache.
class ActivatedPrimitive : public Primitive {
 public:
  kernels::Unary activation;

  [[nodiscard]] virtual std::shared_ptr<ActivatedPrimitive> clone() const = 0;
};

// slice_along() for operands that broadcast against each other.
[[nodiscard]] SliceAxes slice_broadcast(const Signature& node, int input, Index axis);

// slice_along() for work on the first input that keeps `axis` in place and needs the others whole.
[[nodiscard]] std::optional<SliceAxes> slice_first_input(const Signature& node, int input,
                                                         Index axis, bool separable);

}  // namespace rondel::ops
