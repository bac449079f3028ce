#include "onnx/ops/custom.h"

#include "primitives/backward.h"
#include "primitives/cast.h"

namespace rondel {

std::span<std::byte> Operands::locate(std::span<const TensorType> types, const Place* places,
                                      std::size_t index, DType dtype) const {
  if (index >= types.size())
    fail(ErrorCode::kInvalidArgument, "asked for operand {} of {}", index, types.size());
  if (types[index].dtype != dtype) {
    fail(ErrorCode::kInvalidArgument, "expected operand {} to be {}, got {}", index, name_of(dtype),
         to_string(types[index]));
  }
  return {places[index].data + step_ * places[index].step_bytes,
          static_cast<std::size_t>(types[index].bytes())};
}

std::vector<Tensor> Operands::borrow(std::span<const TensorType> types, const Place* places) const {
  std::vector<Tensor> tensors;
  for (const TensorType& type : types) {
    tensors.push_back(Tensor::borrow(type.dtype, type.shape,
                                     locate(types, places, tensors.size(), type.dtype).data()));
  }
  return tensors;
}

std::vector<Tensor> Operands::inputs() const { return borrow(input_types_, inputs_); }
std::vector<Tensor> Operands::outputs() const { return borrow(output_types_, outputs_); }

namespace ops {
namespace {

class CustomPrimitive final : public Primitive {
 public:
  CustomPrimitive(CustomKernel kernel, std::vector<TensorType> inputs)
      : ready_(std::make_shared<const Ready>(Ready{std::move(kernel), std::move(inputs)})) {}

  [[nodiscard]] Kernel compile(const Signature& /*node*/, const Target& /*target*/) const override {
    Kernel kernel{
        .step_ns = std::clamp(ready_->kernel.cost_ns > 0 ? ready_->kernel.cost_ns : 0, 1.0, 1e12)};
    if (ready_->kernel.run) {
      kernel.run = each_step([ready = ready_, clears = clears_outputs_](const Call& call,
                                                                        Index step) {
        for (int i = 0; clears && i < std::ssize(ready->kernel.outputs); ++i)
          std::fill_n(call.out<std::byte>(i, step), ready->kernel.outputs[i].bytes(), std::byte{0});
        ready->kernel.run(ready->operands(call, step));
      });
    } else {
      kernel.start = [ready = ready_](const Call& call, const Completion& done) {
        ready->kernel.start(ready->operands(call, 0), done);
      };
    }
    return kernel;
  }

  [[nodiscard]] bool is_foldable() const override { return false; }

  void differentiate(Backward& d) const override {
    if (!ready_->kernel.gradient) fail(ErrorCode::kUnsupported, "its kernel supplies no gradient");
    Values operands = d.node().inputs;
    for (int i = 0; i < d.outputs(); ++i) operands.push_back(d.out(i));
    for (int i = 0; i < d.outputs(); ++i)
      operands.push_back(cast(d.b, d.gradient(i), d.b.dtype(d.out(i))));
    std::vector<TensorType> types;
    for (const ValueId operand : operands) types.push_back(d.b.type(operand));
    const auto back =
        std::make_shared<CustomPrimitive>(CustomKernel{.outputs = ready_->inputs,
                                                       .run = ready_->kernel.gradient,
                                                       .cost_ns = 2 * ready_->kernel.cost_ns},
                                          std::move(types));
    back->clears_outputs_ = true;
    const Values gradients = d.b.emit(back, std::move(operands), ready_->inputs);
    for (int i = 0; i < d.inputs(); ++i) {
      if (is_float(ready_->inputs[i].dtype)) d.give(i, gradients[i]);
    }
  }

 private:
  struct Ready {
    CustomKernel kernel;
    std::vector<TensorType> inputs;

    [[nodiscard]] Operands operands(const Call& call, Index step) const {
      return {inputs, call.inputs, kernel.outputs, call.outputs, step};
    }
  };

  std::shared_ptr<const Ready> ready_;
  bool clears_outputs_ = false;
};

Values own_inputs(const OpContext& op) { return op.input_count() == 0 ? Values{} : op.inputs(); }

}  // namespace

Attributes public_attributes(const ir::OperatorCall& call) {
  Attributes attributes;
  for (const auto& entry : call.attributes) {
    std::visit(
        [&]<class T>(const T& value) {
          if constexpr (!std::is_same_v<T, ir::Subgraph>) attributes.emplace(entry.first, value);
        },
        entry.second);
  }
  return attributes;
}

OperatorSite describe_site(const OpContext& op) {
  OperatorSite site{
      public_attributes(op.call()), {}, {}, static_cast<std::size_t>(op.output_count())};
  for (const ValueId input : own_inputs(op)) {
    site.inputs.push_back(op.b.type(input));
    // What follows from the lengths alone is a constant too, since they are now pinned.
    site.constants.push_back(op.b.is_known(input) ? std::optional(op.b.known(input))
                                                  : std::nullopt);
  }
  return site;
}

Values emit_custom(OpContext& op, CustomKernel kernel) {
  if (static_cast<bool>(kernel.run) == static_cast<bool>(kernel.start)) {
    fail(ErrorCode::kInvalidArgument, "expected its kernel to have either run or start");
  }
  if (std::ssize(kernel.outputs) != op.output_count()) {
    fail(ErrorCode::kInvalidArgument, "expected its kernel to give {} output types, got {}",
         op.output_count(), kernel.outputs.size());
  }
  const std::vector<TensorType> outputs = kernel.outputs;
  return op.b.emit(std::make_shared<CustomPrimitive>(std::move(kernel), describe_site(op).inputs),
                   own_inputs(op), outputs);
}

}  // namespace ops
}  // namespace rondel
