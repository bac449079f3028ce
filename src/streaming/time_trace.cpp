#include "streaming/time_trace.h"

#include <map>

#include "model/nodes.h"
#include "onnx/ops/op_table.h"
#include "primitives/cast.h"
#include "streaming/time_rules.h"

namespace rondel::runtime {
namespace {

using ir::kAbsent;
using ir::ValueId;
using ir::Values;

DType computed_as(DType dtype) { return dtype == DType::kFloat16 ? DType::kFloat32 : dtype; }

// The node with a carrier in charge. Its states come before its own inputs and outputs.
std::shared_ptr<const ir::OperatorCall> carried_call(const ir::Node& node,
                                                     const StreamingRule& carrier) {
  const ir::OperatorCall& original = model::call_of(node);
  const int states = static_cast<int>(carrier.states.size());
  auto call = std::make_shared<ir::OperatorCall>();
  call->name = original.name;
  call->node_name = original.node_name;
  call->has_selector = original.has_selector;
  call->own_inputs = states + static_cast<int>(node.inputs.size());
  call->lowering = std::make_shared<ops::Lowering>([=, lower = carrier.lower](ops::OpContext& op) {
    Chunk chunk{op.b, original, {}, op.output_count() - states, {}};
    for (int i = 0; i < op.input_count(); ++i) {
      // A state that is not fed has its default, which is a constant.
      const bool is_there = op.has(i) && (i >= states || !op.b.constant_of(op.input(i)));
      (i < states ? chunk.states : chunk.inputs).push_back(is_there ? op.input(i) : kAbsent);
    }
    const Values results = lower(chunk);
    chunk.states.insert(chunk.states.end(), results.begin(), results.end());
    return chunk.states;
  });
  return call;
}

class TimeTracer {
 public:
  TimeTracer(const ir::Model& model, const TimeAxes& axes, const TimeSamples& samples,
             const ops::Target& target)
      : source_(model),
        target_(target),
        values_{model.graph.values, model.graph.values},
        roles_(model.graph.values.size()),
        trace_{{model, {}, {}, axes}} {
    for (std::size_t i = 0; i < model.inputs.size(); ++i) {
      const TensorInfo& info = model.inputs[i];
      const ValueId input = model.graph.inputs[i];
      const auto axis = axes.find(info.name);
      if (axis == axes.end() && model.defaults[i]) {
        values_[0][input] = values_[1][input] = {type_of(*model.defaults[i]), model.defaults[i]};
        continue;
      }
      if (!info.shape)
        fail(ErrorCode::kUnsupported, "input {} has no declared shape", quote(info.name));
      TensorType type{computed_as(info.dtype), {}};
      for (const Dimension& dimension : *info.shape)
        type.shape.push_back(dimension.extent.value_or(samples.other_free_extents));
      for (int sample = 0; sample < 2; ++sample) {
        if (axis != axes.end()) type.shape[axis->second] = samples.lengths[sample];
        (void)byte_size(type.dtype, type.shape);  // Refuses a shape that is over a limit.
        values_[sample][input] = {type};
      }
      if (axis == axes.end()) continue;
      roles_[input] = {TimeRole::Kind::kTimed, axis->second};
      (*trace_.spec.model.inputs[i].shape)[axis->second].extent.reset();
    }
  }

  TimeTrace run() && {
    for (std::size_t i = 0; i < source_.graph.nodes.size(); ++i)
      visit(source_.graph.nodes[i], trace_.spec.model.graph.nodes[i]);
    for (std::size_t i = 0; i < source_.outputs.size(); ++i) {
      const TimeRole& role = roles_[source_.graph.outputs[i]];
      const std::string& name = source_.outputs[i].name;
      if (role.unsettled > 0) refuse_looking_ahead(*role.origin);
      if (role.kind == TimeRole::Kind::kLength)
        throw NotStreamable{fmt::format("output {} depends on the sequence's length", quote(name))};
      if (role.kind == TimeRole::Kind::kTimed && role.sequences <= 1)
        trace_.spec.time_axes[name] = role.axis;
    }
    const auto name_of_state = [&](const StatePair& pair) -> const std::string& {
      return trace_.spec.model.inputs[pair.input].name;
    };
    std::ranges::sort(trace_.spec.pairs, {}, name_of_state);
    return std::move(trace_);
  }

 private:
  // `unfed` constants go before the inputs.
  [[nodiscard]] SampledNode lower(const ir::Node& node, const Values& inputs, int sample,
                                  std::size_t unfed = 0) const {
    SampledNode own{ops::Builder(target_, {})};
    while (own.inputs.size() < unfed) own.inputs.push_back(own.b.constant({}));
    for (const ValueId input : inputs) {
      const ir::Value* value = input == kAbsent ? nullptr : &values_[sample][input];
      if (value != nullptr && value->constant) {
        const ValueId constant = own.b.constant(*value->constant);
        own.inputs.push_back(ops::cast(own.b, constant, computed_as(own.b.dtype(constant))));
      } else {
        own.inputs.push_back(value != nullptr ? own.b.graph().add_input(value->type) : kAbsent);
      }
    }
    try {
      own.outputs = ops::lower_node(own.b, node, own.inputs);
    } catch (const ops::ValueNeeded&) {
      throw NotStreamable{node.label +
                          " has a shape or a branch that depends on an input's values"};
    }
    for (const ValueId output : own.outputs) {
      if (own.b.sequence_of(output) != nullptr)
        throw NotStreamable{node.label + " makes a list of tensors, which rondel cannot follow"};
    }
    return own;
  }

  void visit(const ir::Node& node, ir::Node& rewritten) {
    std::array samples{lower(node, node.inputs, 0), lower(node, node.inputs, 1)};
    std::vector<TimeRole> inputs;
    for (const ValueId input : node.inputs)
      inputs.push_back(input == kAbsent ? TimeRole{} : roles_[input]);
    const TimeVerdict verdict = judge_node(node, inputs, samples);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId output = node.outputs[i];
      if (output == kAbsent) continue;
      roles_[output] = verdict.outputs[i];
      for (int sample = 0; sample < 2; ++sample) {
        values_[sample][output] = samples[sample].b.graph().values[samples[sample].outputs[i]];
        // Work on a constant would be done on the spot, and leave no primitive to judge.
        if (roles_[output].kind == TimeRole::Kind::kTimed) values_[sample][output].constant.reset();
      }
    }
    trace_.is_recurrent |= verdict.is_recurrent;
    if (verdict.carrier) install(*verdict.carrier, node, rewritten);
  }

  void install(const StreamingRule& carrier, const ir::Node& node, ir::Node& rewritten) {
    rewritten.operation = carried_call(node, carrier);
    const std::size_t states = carrier.states.size();
    if (states == 0) return;
    ir::Model& model = trace_.spec.model;
    for (Values* list : {&rewritten.inputs, &rewritten.outputs})
      list->insert(list->begin(), states, kAbsent);
    const SampledNode first_push = lower(rewritten, node.inputs, 0, states);
    std::string owner = model::call_of(node).node_name;
    if (const int namesakes = ++owners_[owner]; namesakes > 1)
      owner += fmt::format("#{}", namesakes);
    for (std::size_t i = 0; i < states; ++i) {
      const TensorType type = first_push.b.type(first_push.outputs[i]);
      const TensorInfo info{owner + ":" + carrier.states[i], type.dtype,
                            std::vector<Dimension>(type.rank())};
      trace_.spec.pairs.push_back(
          {static_cast<int>(model.inputs.size()), static_cast<int>(model.outputs.size())});
      model.inputs.push_back(info);
      model.defaults.emplace_back(Tensor());
      model.outputs.push_back(info);
      rewritten.inputs[i] = model.graph.add_input({});
      rewritten.outputs[i] = model.graph.outputs.emplace_back(model.graph.add_value({}));
    }
  }

  const ir::Model& source_;
  const ops::Target& target_;
  std::array<std::vector<ir::Value>, 2> values_;  // In each sample.
  std::vector<TimeRole> roles_;
  std::map<std::string, int> owners_;  // How many nodes of each name have states.
  TimeTrace trace_;
};

}  // namespace

TimeTrace trace_time(const ir::Model& model, const TimeAxes& axes, const TimeSamples& samples,
                     const ops::Target& target) {
  return TimeTracer(model, axes, samples, target).run();
}

}  // namespace rondel::runtime
