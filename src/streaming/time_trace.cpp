#include "streaming/time_trace.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "model/nodes.h"
#include "onnx/ops/op_table.h"
#include "primitives/cast.h"

namespace rondel::runtime {
namespace {

using ir::kAbsent;
using ir::ValueId;
using ir::Values;

// Lowering answers its questions from a present value, and the proof then judges those answers for
// every length. Nothing is run, so this one costs nothing, and the usual strides all divide it.
constexpr Index kPresentLength = Index{1024} * 9 * 25 * 7;

DType computed_as(DType dtype) { return dtype == DType::kFloat16 ? DType::kFloat32 : dtype; }

// The node with a rule in charge. Its states come before its own inputs and outputs.
std::shared_ptr<const ir::OperatorCall> carried_call(const ir::Node& node, int input_count,
                                                     const StreamingRule& rule) {
  const ir::OperatorCall& original = model::call_of(node);
  const int states = static_cast<int>(rule.states.size());
  auto call = std::make_shared<ir::OperatorCall>();
  call->name = original.name;
  call->node_name = original.node_name;
  call->has_selector = original.has_selector;
  call->own_inputs = states + input_count;
  call->lowering = std::make_shared<ops::Lowering>([=, lower = rule.lower](ops::OpContext& op) {
    Chunk chunk{op.b, original, {}, op.output_count() - states, {}};
    for (int i = 0; i < op.input_count(); ++i) {
      // A state that is not fed has its default, which is a constant.
      const bool is_there =
          op.has(i) && (i >= states || op.b.graph().constant(op.input(i)) == nullptr);
      (i < states ? chunk.states : chunk.inputs).push_back(is_there ? op.input(i) : kAbsent);
    }
    const Values results = lower(chunk);
    chunk.states.insert(chunk.states.end(), results.begin(), results.end());
    return chunk.states;
  });
  return call;
}

ops::Target without_size_limits(ops::Target target) {
  target.limits.max_tensor_bytes = kMaxTensorBytes;
  return target;
}

class TimeTracer {
 public:
  TimeTracer(const ir::Model& model, const TimeAxes& axes, const Shape& extents,
             const StatePairs& states, const ops::Target& target)
      : source_(model),
        target_(without_size_limits(target)),
        values_(model.graph.values.size()),
        trace_{{model, {}, {}, axes}},
        has_states_(!states.empty()) {
    const Dim length = lengths_.add(kPresentLength, true);
    time_ = length.symbols();
    std::map<std::string, Dim> named;
    const auto free_extent = [&](const Dimension& dimension, InputAxis place) {
      std::vector<InputAxis>& places = trace_.spec.free_axes;
      const Index extent = extents[std::min(places.size(), extents.size() - 1)];
      places.push_back(place);
      const auto found = named.find(dimension.symbol);
      return found != named.end() && !dimension.symbol.empty() && found->second.present() == extent
                 ? found->second
                 : named[dimension.symbol] = lengths_.add(extent, true);
    };
    trace_.spec.proved_extent = extents[0];
    for (std::size_t i = 0; i < model.inputs.size(); ++i) {
      const TensorInfo& info = model.inputs[i];
      TracedValue& input = values_[model.graph.inputs[i]];
      const auto axis = axes.find(info.name);
      if (axis == axes.end() && model.defaults[i]) {
        input.lowered = ops::widened(b_, b_.constant(*model.defaults[i]));
        continue;
      }
      if (!info.shape)
        fail(ErrorCode::kUnsupported, "input {} has no declared shape", quote(info.name));
      SymbolicType type{computed_as(info.dtype), {}};
      for (const Dimension& dimension : *info.shape) {
        const bool is_time = axis != axes.end() && axis->second == std::ssize(type.shape);
        type.shape.push_back(is_time            ? length
                             : dimension.extent ? *dimension.extent
                                                : free_extent(dimension, {static_cast<int>(i),
                                                                          std::ssize(type.shape)}));
      }
      b_.check(type.present());
      input.lowered = b_.graph().add_input(type);
      input.role.is_from_state = states.contains(info.name);
      if (axis == axes.end()) continue;
      input.role = {TimeRole::Kind::kTimed, axis->second};
      (*trace_.spec.model.inputs[i].shape)[axis->second].extent.reset();
    }
  }

  TimeTrace run() && {
    try {
      for (std::size_t i = 0; i < source_.graph.nodes.size() && (has_states_ || !trace_.refusal);
           ++i)
        visit(source_.graph.nodes[i], trace_.spec.model.graph.nodes[i]);
      if (!trace_.refusal) judge_outputs();
    } catch (const NotStreamable& refusal) {
      refuse(refusal);
    }
    const auto name_of_state = [&](const StatePair& pair) -> const std::string& {
      return trace_.spec.model.inputs[pair.input].name;
    };
    std::ranges::sort(trace_.spec.pairs, {}, name_of_state);
    trace_.spec.pins_free_axes = lengths_.pinned_by.upper_bound(0) != lengths_.pinned_by.end();
    return std::move(trace_);
  }

 private:
  void refuse(const NotStreamable& refusal) {
    if (!trace_.refusal) trace_.refusal = refusal;
  }

  void judge_outputs() {
    for (std::size_t i = 0; i < source_.outputs.size(); ++i) {
      const TimeRole& role = values_[source_.graph.outputs[i]].role;
      const std::string& name = source_.outputs[i].name;
      if (role.unsettled > 0) refuse_looking_ahead(*role.origin);
      if (role.kind == TimeRole::Kind::kLength)
        throw NotStreamable{fmt::format("output {} depends on the sequence's length", quote(name))};
      if (role.kind != TimeRole::Kind::kTimed) continue;
      if (role.sequences.is(0) || role.sequences.is(1)) {
        trace_.spec.time_axes[name] = role.axis;
        continue;
      }
      // The rows of a batch may lie one after another in an output. Nothing else may.
      if (!is_batch(role.sequences)) {
        const auto writes_it = [&](const ir::Node& node) {
          return std::ranges::count(node.outputs, source_.graph.outputs[i]) > 0;
        };
        throw NotStreamable{std::ranges::find_if(source_.graph.nodes, writes_it)->label +
                            " combines different times along one axis"};
      }
      trace_.spec.can_replace_a_call = false;
    }
  }

  [[nodiscard]] bool is_batch(const Dim& extent) const {
    return std::ranges::any_of(source_.graph.inputs, [&](ValueId input) {
      const TracedValue& value = values_[input];
      return value.role.kind == TimeRole::Kind::kTimed &&
             b_.dims(value.lowered)[value.role.axis == 0 && b_.rank(value.lowered) > 1 ? 1 : 0].is(
                 extent);
    });
  }

  Values lowered(const Values& inputs) {
    Values all;
    for (const ValueId input : inputs) {
      if (input != kAbsent && values_[input].lowered == kAbsent)
        values_[input].lowered = ops::widened(b_, b_.constant(*source_.graph.constant(input)));
      all.push_back(input == kAbsent ? kAbsent : values_[input].lowered);
    }
    return all;
  }

  // Throws NotStreamable only where lowering cannot go on.
  Values lower(const ir::Node& node, const Values& inputs) {
    Values outputs;
    try {
      outputs = ops::lower_node(b_, node, inputs);
    } catch (const ops::ValueNeeded&) {
      throw NotStreamable{node.label +
                          " has a shape or a branch that depends on an input's values"};
    } catch (const Error& error) {
      // At this length and a small batch, only a tensor with time on two axes is over the limit.
      const auto is_large = [](Index extent) { return extent > 2; };
      if (error.code() != ErrorCode::kLimitExceeded ||
          std::ranges::any_of(std::span(lengths_.present()).subspan(1), is_large))
        throw;
      throw NotStreamable{node.label +
                          " combines different times, in a tensor that outgrows the sequence"};
    }
    if (std::ranges::any_of(outputs,
                            [&](ValueId output) { return b_.sequence_of(output) != nullptr; }))
      throw NotStreamable{node.label + " makes a list of tensors, which rondel cannot follow"};
    return outputs;
  }

  void visit(const ir::Node& node, ir::Node& rewritten) {
    const Values inputs = lowered(node.inputs);
    const auto first_new = static_cast<ValueId>(b_.graph().values.size());
    (void)lengths_.take_guards();
    const Values outputs = lower(node, inputs);
    // A builder numbers the values in the order of their nodes. Judging may add more nodes.
    const std::vector<ir::Node>& all = b_.graph().nodes;
    const std::vector<ir::Node> primitives(
        std::ranges::partition_point(
            all, [&](const ir::Node& n) { return n.outputs.back() < first_new; }),
        all.end());
    ops::OpContext op(b_, model::call_of(node), inputs, static_cast<int>(outputs.size()));
    const TracedNode traced{node, op, values_, primitives, outputs, lengths_.take_guards(), time_};

    TimeVerdict verdict{std::vector<TimeRole>(outputs.size())};
    try {
      if (!trace_.refusal) verdict = judge_node(traced);
    } catch (const NotStreamable& refusal) {
      refuse(refusal);
    }
    if (has_states_) note_memory(traced, verdict);
    if (verdict.rule && !has_states_) install(verdict, node, rewritten);
    trace_.is_recurrent |= verdict.is_recurrent;
    for (const TimeRole& role : verdict.outputs)
      trace_.stride = std::lcm(trace_.stride, role.stride);
    const auto may_vary = [](const ir::Node& own) {
      return own.as<ops::Primitive>() != nullptr && !own.as<ops::Primitive>()->is_foldable();
    };
    const bool is_fed_lengths = verdict.is_recurrent && traced.is({"RNN", "GRU", "LSTM"}) &&
                                op.has(4) && !b_.is_known(op.input(4));
    if (is_fed_lengths || std::ranges::any_of(primitives, may_vary))
      trace_.spec.can_replace_a_call = false;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (node.outputs[i] != kAbsent) values_[node.outputs[i]] = {outputs[i], verdict.outputs[i]};
    }
  }

  // This goes on after a refusal, to find out whether the axis is time at all.
  void note_memory(const TracedNode& traced, TimeVerdict& verdict) {
    const auto note = [&](std::string& first) {
      if (first.empty()) first = traced.node.label;
    };
    if (verdict.rule && !verdict.rule->states.empty()) {
      if (!verdict.is_exposed) note(trace_.hidden_memory);
      trace_.has_exposed_context |= verdict.is_exposed && !verdict.is_recurrent;
    }
    bool is_from_state = false;
    for (std::size_t i = 0; i < traced.node.inputs.size(); ++i)
      is_from_state |= traced.role(i).is_from_state;
    for (TimeRole& role : verdict.outputs) role.is_from_state |= trace_.refusal && is_from_state;

    const bool is_layer = ops::is_recurrent_layer(traced.op.call().name);
    if (!is_layer) {
      trace_.has_exposed_recurrence |= verdict.is_recurrent && verdict.is_exposed;
      if (verdict.is_recurrent && !verdict.is_exposed) note(trace_.hidden_recurrence);
      return;
    }
    const Dim steps = traced.op.dims(0)[traced.op.get<Index>("layout", 0)];
    const bool is_forward = traced.op.get<std::string>("direction", "forward") == "forward";
    const bool is_exposed =
        traced.role(5).is_from_state &&
        (traced.op.call().name.ends_with("LSTM") ? traced.role(6).is_from_state : true);
    const bool has_axes = !trace_.spec.time_axes.empty();
    const bool is_pinned = lengths_.pinned_by.contains(0);
    if (has_axes ? !traced.follows_time(steps) && !(is_pinned && steps.present() > 1)
                 : !steps.is(1))
      return;
    trace_.has_exposed_recurrence |= traced.role(5).is_from_state;
    if (is_forward && !is_exposed) note(trace_.hidden_recurrence);
  }

  // The types of the states that the rewritten node gives in a first push.
  std::vector<TensorType> first_states(const ir::Node& rewritten, std::size_t states) {
    Lengths none;
    ops::Builder b(target_, {}, none);
    Values inputs;
    while (inputs.size() < states) inputs.push_back(b.constant({}));
    for (const ValueId input :
         lowered({rewritten.inputs.begin() + static_cast<Index>(states), rewritten.inputs.end()})) {
      if (input == kAbsent) {
        inputs.push_back(kAbsent);
      } else if (const auto tensor = b_.constant_of(input)) {
        inputs.push_back(b.constant(*tensor));
      } else {
        const TensorType type = b_.symbolic_type(input).present();
        inputs.push_back(
            b_.holds_lengths(input)
                ? b.tensor_of(type.dtype, type.shape, b_.elements_of(input).value().present())
                : b.graph().add_input(type));
      }
    }
    std::vector<TensorType> types;
    try {
      for (const ValueId output : ops::lower_node(b, rewritten, inputs)) {
        if (types.size() < states) types.push_back(b.type(output));
      }
    } catch (const ops::ValueNeeded&) {
      throw NotStreamable{rewritten.label + " has a shape that rondel cannot follow"};
    }
    return types;
  }

  void install(const TimeVerdict& verdict, const ir::Node& node, ir::Node& rewritten) {
    const StreamingRule& rule = verdict.rule.value();
    rewritten.inputs.insert(rewritten.inputs.end(), verdict.more_inputs.begin(),
                            verdict.more_inputs.end());
    rewritten.operation = carried_call(node, static_cast<int>(rewritten.inputs.size()), rule);
    const std::size_t states = rule.states.size();
    if (states == 0) return;
    ir::Model& model = trace_.spec.model;
    for (Values* list : {&rewritten.inputs, &rewritten.outputs})
      list->insert(list->begin(), states, kAbsent);
    const std::vector<TensorType> types = first_states(rewritten, states);
    std::string owner = model::call_of(node).node_name;
    if (const int namesakes = ++owners_[owner]; namesakes > 1)
      owner += fmt::format("#{}", namesakes);
    for (std::size_t i = 0; i < states; ++i) {
      TensorInfo info{owner + ":" + rule.states[i], types[i].dtype,
                      std::vector<Dimension>(types[i].rank())};
      if (rule.states[i] == "started") info.shape.reset();
      trace_.spec.pairs.push_back(
          {static_cast<int>(model.inputs.size()), static_cast<int>(model.outputs.size())});
      model.inputs.push_back(info);
      model.defaults.emplace_back(Tensor());
      model.outputs.push_back(info);
      rewritten.inputs[i] = model.graph.add_input();
      rewritten.outputs[i] = model.graph.outputs.emplace_back(model.graph.add_value());
    }
  }

  const ir::Model& source_;
  ops::Target target_;
  Lengths lengths_;  // The first is the sequence's.
  ops::Builder b_{target_, {}, lengths_};
  SymbolSet time_ = 0;
  std::vector<TracedValue> values_;
  std::map<std::string, int> owners_;  // How many nodes of each name have states.
  TimeTrace trace_;
  bool has_states_;
};

}  // namespace

TimeTrace trace_time(const ir::Model& model, const TimeAxes& axes, const Shape& extents,
                     const StatePairs& states, const ops::Target& target) {
  return TimeTracer(model, axes, extents, states, target).run();
}

}  // namespace rondel::runtime
