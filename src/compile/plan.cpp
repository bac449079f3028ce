#include "compile/plan.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "autodiff/differentiate.h"
#include "compile/accelerator.h"
#include "onnx/ops/op_table.h"
#include "passes/passes.h"
#include "streaming/many_streams.h"

namespace rondel::runtime {
namespace {

using ir::Flow;
using ir::ValueId;

// Declared shapes are often stale, so like ONNX Runtime this holds a model only to its types.
void check_output_types(const ir::Model& model, const ir::Graph& lowered) {
  for (std::size_t i = 0; i < model.outputs.size(); ++i) {
    const TensorInfo& declared = model.outputs[i];
    if (const TensorType& actual = lowered.values[lowered.outputs[i]].type;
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
  auto plan = std::make_shared<GuardedPlan>();
  plan->inputs.resize(backward.inputs.size());
  plan->outputs.resize(backward.outputs.size());
  std::iota(plan->inputs.begin(), plan->inputs.end(), 0);
  std::iota(plan->outputs.begin(), plan->outputs.end(), 0);
  for (const ValueId output : backward.outputs)
    plan->output_types.push_back(backward.symbolic_type(output));
  plan->net.emplace(std::make_shared<ir::StepNet>(single_step(std::move(backward))), target,
                    preferences);
  return bind_plan(std::move(plan), {}, target.limits);
}

class PlanMaker {
 public:
  PlanMaker(const PlanRequest& request, const ops::Target& target, const Preferences& preferences,
            const GradientSpec* gradient)
      : request_(request),
        target_(target),
        preferences_(preferences),
        gradient_(request.loop ? nullptr : gradient),
        // Gradients and devices take graphs of known shapes.
        frees_lengths_(!target.for_gradients && !preferences.accelerator),
        b_(target, request.answers, plan_->lengths, frees_lengths_) {}

  std::shared_ptr<const GuardedPlan> make() && {
    add_arguments();
    const Dim frames = request_.frames ? plan_->lengths.add(*request_.frames, true) : 1;
    lower();
    describe_pins();
    if (gradient_ != nullptr && !plan_->is_probe) {
      passes::GradientGraphs graphs = passes::differentiate(
          b_, differentiated_inputs(*gradient_, arguments_), gradient_->checkpoints);
      b_.graph() = std::move(graphs.forward);
      plan_->backward = backward_plan(std::move(graphs.backward), target_, preferences_);
    } else {
      optimise();
    }
    auto net =
        with_ports(std::move(b_.graph()),
                   request_.frames && !plan_->is_probe ? std::optional(frames) : std::nullopt);
    plan_->lengths.seal();
    plan_->net.emplace(std::move(net), target_, preferences_);
    return std::move(plan_);
  }

 private:
  // Axes that the model gives one name share a symbol, for as long as they are equal.
  void add_arguments() {
    std::map<std::string_view, Dim> named;
    for (std::size_t i = 0; i < request_.arguments.size(); ++i) {
      const std::optional<InputBuffer>& fed = request_.arguments[i];
      if (!fed) {
        arguments_.push_back(b_.constant(request_.model->defaults[i].value()));
        continue;
      }
      const TensorInfo* info = request_.loop ? nullptr : &request_.model->inputs[i];
      Dims shape;
      for (const Index extent : fed->shape) {
        const Dimension* declared =
            info != nullptr && info->shape && info->shape->size() == fed->shape.size()
                ? &(*info->shape)[shape.size()]
                : nullptr;
        Dim dim = plan_->lengths.add(extent,
                                     frees_lengths_ && (declared == nullptr || !declared->extent));
        if (declared != nullptr && !declared->symbol.empty()) {
          const Dim& namesake = named.try_emplace(declared->symbol, dim).first->second;
          if (namesake == dim) dim = namesake;
        }
        shape.push_back(dim);
      }
      arguments_.push_back(b_.graph().add_input({fed->dtype, std::move(shape)}));
    }
  }

  void lower() {
    try {
      if (request_.loop) {
        ops::Bundle<ValueId> given = request_.loop->lower_pass(
            b_, {{request_.forms.begin(), request_.forms.end()}, arguments_});
        plan_->forms = std::move(given.forms);
        b_.graph().outputs = std::move(given.parts);
      } else {
        b_.graph().outputs = ops::lower_model(b_, *request_.model, arguments_);
        check_output_types(*request_.model, b_.graph());
      }
    } catch (const ops::ValueNeeded& needed) {
      b_.graph().outputs = needed.values;
      plan_->is_probe = true;
      plan_->loop = needed.loop;
      if (needed.loop && gradient_ != nullptr)
        refuse_gradient_through_loop(b_, differentiated_inputs(*gradient_, arguments_));
    }
    plan_->owner = request_.loop;
    plan_->cost_in_passes = b_.spent().loop_passes;
  }

  void describe_pins() {
    int place = 0;
    for (std::size_t i = 0; i < request_.arguments.size() && !request_.loop; ++i) {
      const std::optional<InputBuffer>& fed = request_.arguments[i];
      for (std::size_t axis = 0; fed && axis < fed->shape.size(); ++axis, ++place) {
        const auto found = plan_->lengths.pinned_by.find(place);
        if (found == plan_->lengths.pinned_by.end()) continue;
        plan_->pins.push_back(fmt::format("axis {} of {} is pinned by {}", axis,
                                          quote(request_.model->inputs[i].name), found->second));
      }
    }
  }

  void optimise() {
    const bool batches_streams = request_.streams && !plan_->is_probe;
    if (batches_streams) plan_->lengths.pin_all();
    passes::optimise(b_.graph());
    if (batches_streams) {
      b_.graph() = for_many_streams(b_.graph(), *request_.streams, target_);
      auto input = b_.graph().inputs.begin();
      for (std::size_t i = 0; i < arguments_.size(); ++i) {
        if (request_.arguments[i]) arguments_[i] = *input++;
      }
    }
    if (!preferences_.accelerator) passes::hoist_invariants(b_.graph(), &target_);
    if (preferences_.accelerator && !plan_->is_probe && !request_.loop)
      preferences_.accelerator->place(b_.graph(), target_);
  }

  // A step net pairs its state inputs and outputs by their order.
  std::shared_ptr<const ir::StepNet> with_ports(ir::Graph lowered,
                                                const std::optional<Dim>& frames) {
    const std::vector<bool> used = used_values(lowered);
    const ir::Values results = std::exchange(lowered.outputs, {});
    const ir::Values lowered_inputs = std::exchange(lowered.inputs, {});
    auto net = std::make_shared<ir::StepNet>();
    net->body = std::move(lowered);
    net->set_length(frames.value_or(1));
    for (const ValueId result : results)
      plan_->output_types.push_back(net->body.symbolic_type(result));
    const auto add_input = [&](ValueId value, Flow flow) {
      net->body.inputs.push_back(value);
      net->input_flows.push_back(flow);
    };
    std::vector<bool> input_done(arguments_.size(), false);
    std::vector<bool> output_done(results.size(), false);
    for (const StatePair& pair : frames ? request_.states : std::span<const StatePair>{}) {
      // Every frame must give its states back in the shapes that it took them in.
      if (net->body.symbolic_type(arguments_[pair.input]) != plan_->output_types[pair.output])
        fail(ErrorCode::kInvalidInput,
             "expected the state {} to keep its shape from frame to frame",
             quote(request_.model->inputs[pair.input].name));
      add_input(arguments_[plan_->inputs.emplace_back(pair.input)], Flow::kState);
      net->add_output(results[plan_->outputs.emplace_back(pair.output)], Flow::kState);
      input_done[pair.input] = output_done[pair.output] = true;
    }
    for (int i = 0; i < std::ssize(arguments_); ++i) {
      if (request_.arguments[i] && !input_done[i] && used[arguments_[i]])
        add_input(arguments_[plan_->inputs.emplace_back(i)], Flow::kForward);
    }
    // The lowered graph's last inputs are the results of loops.
    for (const ValueId result : std::span(lowered_inputs).last(request_.loop_results.size()))
      add_input(result, Flow::kInvariant);
    for (int i = 0; i < std::ssize(results); ++i) {
      if (output_done[i]) continue;
      net->add_output(results[plan_->outputs.emplace_back(i)], Flow::kForward);
      if (frames)
        plan_->output_types[i].shape = with_axis(plan_->output_types[i].shape, 0, *frames);
    }
    return net;
  }

  const PlanRequest& request_;
  const ops::Target& target_;
  const Preferences& preferences_;
  const GradientSpec* gradient_;
  bool frees_lengths_;
  std::shared_ptr<GuardedPlan> plan_ = std::make_shared<GuardedPlan>();
  ops::Builder b_;
  ir::Values arguments_;
};

}  // namespace

Arguments arguments_of(std::span<const Tensor> tensors) {
  Arguments arguments;
  for (const Tensor& tensor : tensors) arguments.emplace_back(buffer_of({}, tensor));
  return arguments;
}

// The lengths are in the order in which planning adds them to its Lengths.
void PlanRequest::split(Shape& key, Shape& lengths) const {
  key.assign({loop ? reinterpret_cast<Index>(loop.get()) : reinterpret_cast<Index>(model),
              frames ? 1 : 0, streams.value_or(-1), on_one_thread ? 1 : 0, std::ssize(states)});
  lengths.clear();
  for (const StatePair& pair : states) key.insert(key.end(), {pair.input, pair.output});
  ops::describe(forms, key);
  for (const std::optional<InputBuffer>& fed : arguments) {
    key.push_back(fed ? std::ssize(fed->shape) << 8 | static_cast<Index>(fed->dtype) : -1);
    if (fed) lengths.insert(lengths.end(), fed->shape.begin(), fed->shape.end());
  }
  if (frames) lengths.push_back(*frames);
  for (const Tensor& answer : answers) {
    const std::span<const std::byte> bytes = answer.bytes();
    key.push_back(std::ssize(bytes) << 8 | static_cast<Index>(answer.dtype()));
    if (ops::is_lengths(type_of(answer))) {
      for (const Index element : ops::integers_in(answer)) lengths.push_back(element);
    } else {
      const std::size_t start = key.size();
      key.resize(start + ceil_div(std::ssize(bytes), Index{sizeof(Index)}));
      std::ranges::copy(bytes, reinterpret_cast<std::byte*>(key.data() + start));
    }
  }
}

std::shared_ptr<const GuardedPlan> make_plan(const PlanRequest& request, const ops::Target& target,
                                             const Preferences& preferences,
                                             const GradientSpec* gradient) {
  return PlanMaker(request, target, preferences, gradient).make();
}

std::shared_ptr<const Plan> bind_plan(std::shared_ptr<const GuardedPlan> source,
                                      const Shape& lengths, const Limits& limits) {
  const Binding binding(source->lengths, lengths);
  Program program = source->net.value().bind(binding);
  Index bytes = program.arena_bytes();
  std::vector<TensorType> types;
  types.reserve(source->output_types.size());
  for (const SymbolicType& type : source->output_types) {
    check_tensor(limits, types.emplace_back(TensorType{type.dtype, binding(type.shape)}));
    bytes += types.back().bytes();
  }
  check_memory(limits, bytes, "the outputs and working memory of a run");
  Index largest = 0;
  for (std::size_t i = 0; program.arena_bytes() >= (1 << 20) && i < program.flat().buffers.size();
       ++i) {
    const Buffer& buffer = program.flat().buffers[i];
    if (buffer.kind == Buffer::Kind::kTemporary)
      largest = std::max(largest, bound_bytes(program.net().body.values[buffer.value], binding));
  }
  return std::make_shared<const Plan>(
      Plan{std::move(source), lengths, std::move(program), std::move(types), largest});
}

}  // namespace rondel::runtime
