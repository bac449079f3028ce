#include "compile/plan.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "autodiff/differentiate.h"
#include "base/fail.h"
#include "compile/accelerator.h"
#include "compile/loop_runner.h"
#include "onnx/ops/op_table.h"
#include "passes/passes.h"
#include "streaming/many_streams.h"

namespace rondel::runtime {
namespace {

using ir::Flow;
using ir::ValueId;

// Gives the lowered graph its ports. A step net pairs its state inputs and outputs by their order.
class PortMaker {
 public:
  PortMaker(ir::Graph lowered, ir::Values arguments)
      : arguments_(std::move(arguments)),
        results_(std::exchange(lowered.outputs, {})),
        used_(used_values(lowered)),
        types_(results_.size()) {
    for (const ValueId result : results_) used_[result] = true;
    net_->body = std::move(lowered);
    lowered_inputs_ = std::exchange(net_->body.inputs, {});
  }

  std::shared_ptr<const Plan> make(const PlanRequest& request, bool is_probe,
                                   std::shared_ptr<const LoopRunner> loop,
                                   const ops::Target& target, const Preferences& preferences,
                                   std::shared_ptr<const Plan> backward = nullptr) && {
    const bool framed = request.frames && !is_probe;
    net_->steps = framed ? *request.frames : 1;
    std::vector<bool> input_done(arguments_.size(), false);
    std::vector<bool> output_done(results_.size(), false);
    for (const StatePair& pair : framed ? request.states : std::span<const StatePair>{}) {
      add_input(pair.input, Flow::kState);
      add_output(pair.output, Flow::kState, false);
      input_done[pair.input] = output_done[pair.output] = true;
    }
    for (int i = 0; i < std::ssize(arguments_); ++i) {
      if (request.inputs[i] && !input_done[i] && used_[arguments_[i]]) add_input(i, Flow::kForward);
    }
    // The lowered graph's last inputs are the results of loops.
    for (const ValueId result : std::span(lowered_inputs_).last(request.loop_results.size())) {
      net_->body.inputs.push_back(result);
      net_->input_flows.push_back(Flow::kInvariant);
    }
    for (int i = 0; i < std::ssize(results_); ++i) {
      if (!output_done[i]) add_output(i, Flow::kForward, framed);
    }
    auto plan = std::make_shared<const Plan>(Plan{Program(std::move(net_), target, preferences),
                                                  std::move(inputs_),
                                                  std::move(outputs_),
                                                  std::move(types_),
                                                  is_probe,
                                                  std::move(loop),
                                                  {},
                                                  std::move(backward)});
    check_run_memory(plan->program, plan->output_types, target.limits);
    return plan;
  }

 private:
  void add_input(int index, Flow flow) {
    net_->body.inputs.push_back(arguments_[index]);
    net_->input_flows.push_back(flow);
    inputs_.push_back(index);
  }

  void add_output(int index, Flow flow, bool stacked) {
    net_->add_output(results_[index], flow);
    outputs_.push_back(index);
    TensorType& type = types_[index] = net_->body.type(results_[index]);
    if (stacked) type.shape = with_axis(type.shape, 0, net_->steps);
  }

  ir::Values arguments_;
  ir::Values results_;
  ir::Values lowered_inputs_;
  std::vector<bool> used_;
  std::shared_ptr<ir::StepNet> net_ = std::make_shared<ir::StepNet>();
  std::vector<int> inputs_;
  std::vector<int> outputs_;
  std::vector<TensorType> types_;
};

// Declared shapes are often stale, so like ONNX Runtime this holds a model only to its types.
void check_output_types(const ir::Model& model, const ir::Graph& lowered) {
  for (std::size_t i = 0; i < model.outputs.size(); ++i) {
    const TensorInfo& declared = model.outputs[i];
    if (const TensorType& actual = lowered.type(lowered.outputs[i]);
        actual.dtype != declared.dtype) {
      fail(ErrorCode::kInvalidModel, "output {}: expected {} as declared, got {}",
           quote(declared.name), name_of(declared.dtype), to_string(actual));
    }
  }
}

ir::Values differentiated_inputs(const GradientSpec& spec, const ir::Values& arguments) {
  ir::Values inputs;
  for (const int input : spec.inputs) inputs.push_back(arguments[input]);
  return inputs;
}

// Such a loop runs before the plan does, so nothing could go back through it.
void refuse_gradient_through_loop(ops::Builder& b, const ir::Values& inputs) {
  std::vector<bool> active(b.graph().values.size(), false);
  for (const ValueId input : inputs) active[input] = true;
  passes::mark_dependents(b.graph(), active);
  if (std::ranges::none_of(b.graph().outputs, [&](ValueId value) { return active[value]; })) return;
  fail(ErrorCode::kUnsupported,
       "{}: rondel has no gradient for a Loop whose passes or shapes depend on its data",
       b.origin.label);
}

std::shared_ptr<const Plan> backward_plan(ir::Graph backward, const ops::Target& target,
                                          const Preferences& preferences) {
  std::vector<int> inputs(backward.inputs.size());
  std::vector<int> outputs(backward.outputs.size());
  std::iota(inputs.begin(), inputs.end(), 0);
  std::iota(outputs.begin(), outputs.end(), 0);
  std::vector<TensorType> types;
  for (const ValueId output : backward.outputs) types.push_back(backward.type(output));
  Program program(std::make_shared<ir::StepNet>(single_step(std::move(backward))), target,
                  preferences);
  check_run_memory(program, types, target.limits);
  return std::make_shared<const Plan>(
      Plan{std::move(program), std::move(inputs), std::move(outputs), std::move(types)});
}

}  // namespace

std::string PlanRequest::key() const {
  std::string key;
  key.reserve(128);
  const auto put_bytes = [&](std::span<const std::byte> bytes) {
    key.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  };
  const auto put = [&](Index value) { put_bytes(std::as_bytes(std::span(&value, 1))); };
  for (const std::optional<Tensor>& input : inputs) {
    put(input ? std::ssize(input->shape()) : -1);
    if (input) put_bytes(std::as_bytes(std::span(input->shape())));
  }
  put(frames.value_or(-1));
  put(streams.value_or(-1));
  put(on_one_thread ? 1 : 0);
  put(reinterpret_cast<Index>(rewritten));
  put(std::ssize(states));
  put_bytes(std::as_bytes(states));
  put(std::ssize(answers));
  for (const Tensor& answer : answers) put_bytes(answer.bytes());
  return key;
}

std::shared_ptr<const Plan> make_plan(const ir::Model& model, const PlanRequest& request,
                                      const ops::Target& target, const Preferences& preferences) {
  ops::Builder b(target, request.answers);
  ir::Values arguments;
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    const std::optional<Tensor>& fed = request.inputs[i];
    arguments.push_back(fed ? b.graph().add_input(type_of(*fed))
                            : b.constant(model.defaults[i].value()));
  }
  bool is_probe = false;
  std::shared_ptr<const LoopRunner> loop;
  try {
    b.graph().outputs = ops::lower_model(b, model, arguments);
    check_output_types(model, b.graph());
  } catch (const ops::ValueNeeded& needed) {
    b.graph().outputs = needed.values;
    is_probe = true;
    if (needed.loop && request.gradient != nullptr)
      refuse_gradient_through_loop(b, differentiated_inputs(*request.gradient, arguments));
    if (needed.loop) loop = std::make_shared<const LoopRunner>(needed.loop, target, preferences);
  }
  if (request.gradient != nullptr && !is_probe) {
    passes::GradientGraphs graphs = passes::differentiate(
        b, differentiated_inputs(*request.gradient, arguments), request.gradient->checkpoints);
    return PortMaker(std::move(graphs.forward), std::move(arguments))
        .make(request, false, nullptr, target, preferences,
              backward_plan(std::move(graphs.backward), target, preferences));
  }
  passes::optimise(b.graph());
  if (request.streams && !is_probe) {
    b.graph() = for_many_streams(b.graph(), *request.streams, target);
    auto input = b.graph().inputs.begin();
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (request.inputs[i]) arguments[i] = *input++;
    }
  }
  if (preferences.accelerator && !is_probe) preferences.accelerator->place(b.graph(), target);
  return PortMaker(std::move(b.graph()), std::move(arguments))
      .make(request, is_probe, std::move(loop), target, preferences);
}

}  // namespace rondel::runtime
