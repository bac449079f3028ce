// The few operations that every ONNX operator is lowered to.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/limit_checks.h"
#include "ir/graph.h"
#include "kernels/kernels.h"
#include "kernels/pack.h"
#include "primitives/kernel.h"

namespace rondel::ops {

class Backward;
class WeightCache;

// Emits the gradients of a node's inputs from those of its outputs.
using GradientRule = std::function<void(Backward&)>;

// What a session compiles for.
struct Target {
  const kernels::Kernels& kernels;
  WeightCache& weights;
  int threads = 1;  // The most that any call will bring.
  kernels::Precision precision = kernels::Precision::kFp32;
  Limits limits = checked_limits({});
  bool for_gradients = false;  // Operators then take a form that can be differentiated.
};

// A node's shapes and constants.
class Signature {
 public:
  // The inputs in `packed` will come as pack_weights() leaves them, whatever their types say.
  Signature(const ir::Graph& graph, const ir::Node& node, std::span<const int> packed = {})
      : graph_(graph), node_(node), packed_(packed) {}

  [[nodiscard]] int inputs() const noexcept { return static_cast<int>(node_.inputs.size()); }
  [[nodiscard]] const TensorType& in(int i) const { return graph_.type(node_.inputs[i]); }
  [[nodiscard]] const TensorType& out(int i = 0) const { return graph_.type(node_.outputs[i]); }
  [[nodiscard]] const Tensor* constant(int i) const { return graph_.constant(node_.inputs[i]); }
  [[nodiscard]] bool is_packed(int i) const { return std::ranges::count(packed_, i) > 0; }

 private:
  const ir::Graph& graph_;
  const ir::Node& node_;
  std::span<const int> packed_;
};

// Says that slice i of the output depends only on slice i of the inputs, along these axes.
struct SliceAxes {
  static constexpr Index kWhole = -1;  // Every slice needs all of this input.
  std::vector<Index> inputs;
  Index output = 0;
};

// An input that a kernel takes as one packed matrix.
struct Packing {
  int input = 0;
  kernels::WeightLayout layout;
};

class Primitive : public ir::Operation {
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

  // The inputs that are better packed once, outside a loop, than on every call.
  [[nodiscard]] virtual std::vector<Packing> packings(const Signature& /*node*/,
                                                      const Target& /*target*/) const {
    return {};
  }

  // Its GradientRule. Unless overridden, it throws Error.
  virtual void differentiate(Backward& d) const;
};

// A primitive that no pass needs to look into.
class OpaquePrimitive final : public Primitive {
 public:
  using Compile = std::function<Kernel(const Signature&, const Target&)>;
  explicit OpaquePrimitive(Compile compile) : compile_(std::move(compile)) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override {
    return compile_(node, target);
  }
  void differentiate(Backward& d) const override {
    gradient ? gradient(d) : Primitive::differentiate(d);
  }

  GradientRule gradient;  // Empty if it has none.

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
