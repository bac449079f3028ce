// The few operations that every ONNX operator is lowered to.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/limit_checks.h"
#include "ir/axes.h"
#include "ir/graph.h"
#include "ir/lengths.h"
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
  // With the lengths of another call than the one that was lowered.
  Signature(const ir::Graph& graph, const ir::Node& node, const Binding& binding);

  [[nodiscard]] int inputs() const noexcept { return static_cast<int>(node_.inputs.size()); }
  [[nodiscard]] const TensorType& in(int i) const { return type(node_.inputs[i], i); }
  [[nodiscard]] const TensorType& out(int i = 0) const {
    return type(node_.outputs[i], inputs() + i);
  }
  [[nodiscard]] Index value_of(const Dim& parameter) const noexcept {
    return binding_ != nullptr ? (*binding_)(parameter) : parameter.present();
  }
  [[nodiscard]] const Tensor* constant(int i) const { return graph_.constant(node_.inputs[i]); }
  [[nodiscard]] bool is_packed(int i) const { return std::ranges::count(packed_, i) > 0; }

  // For answers that must hold at every length.
  [[nodiscard]] Dims in_dims(int i) const { return graph_.dims(node_.inputs[i]); }
  [[nodiscard]] Dims out_dims(int i = 0) const { return graph_.dims(node_.outputs[i]); }
  // Those that the kernel of a primitive's node depends on.
  [[nodiscard]] SymbolSet symbols() const;

 private:
  [[nodiscard]] const TensorType& type(ir::ValueId value, int operand) const {
    const ir::Value& own = graph_.values[value];
    return binding_ == nullptr || own.dims.empty() ? own.type : bound_[operand];
  }

  const ir::Graph& graph_;
  const ir::Node& node_;
  std::span<const int> packed_;
  const Binding* binding_ = nullptr;
  std::vector<TensorType> bound_;
};

using ir::AxisUse;

// An input that a kernel takes as one packed matrix.
struct Packing {
  int input = 0;
  kernels::WeightLayout layout;
};

class Primitive : public ir::Operation {
 public:
  // Lowering has checked the signature. The kernel may outlive it, and this object. It is called
  // again for each new length, so it takes its extents from the signature, and should be quick.
  [[nodiscard]] virtual Kernel compile(const Signature& node, const Target& target) const = 0;

  // Whether it may be run while planning, if its inputs are constants.
  [[nodiscard]] virtual bool is_foldable() const { return true; }

  // If at every length the output is a run of the first input's elements, where that run starts.
  [[nodiscard]] virtual std::optional<Index> view_offset(const Signature& /*node*/) const {
    return std::nullopt;
  }

  // What it does along `axis` of `input`. Where that is independent, compile() also serves any
  // other extent on that axis, which lets the node move into a loop over it, or take many streams'
  // rows.
  [[nodiscard]] virtual AxisUse along(const Signature& /*node*/, int /*input*/,
                                      Index /*axis*/) const {
    return {};
  }

  // Whether its kernel takes the steps of a call one after another, as a cell does.
  [[nodiscard]] virtual bool is_sequential() const { return false; }

  // Any Dims that it holds, which compile() reads through Signature::value_of().
  [[nodiscard]] virtual Dims parameters() const { return {}; }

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

// along() for operands that broadcast against each other.
[[nodiscard]] AxisUse along_broadcast(const Signature& node, int input, Index axis);

// along() for work on the first input that keeps `axis` in place and needs the others whole.
[[nodiscard]] AxisUse along_first_input(const Signature& node, int input, Index axis,
                                        bool is_independent);

}  // namespace rondel::ops
