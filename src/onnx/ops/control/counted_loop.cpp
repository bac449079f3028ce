// A Loop as a step net. Its body is lowered once, and then made into what a Scan's would have been.
#include <utility>

#include "base/fail.h"
#include "base/interruption.h"
#include "onnx/ops/control/counter_evaluation.h"
#include "onnx/ops/control/counter_formulas.h"
#include "onnx/ops/control/loop_spec.h"
#include "primitives/indexing.h"
#include "primitives/loop.h"
#include "primitives/movement.h"
#include "primitives/sequence.h"

namespace rondel::ops {
namespace {

[[noreturn]] void refuse_step_net(std::string_view why) {
  fail(ErrorCode::kUnsupported, "inside the body of a Scan or a step net, a Loop's {}", why);
}

class CountedLoop {
 public:
  CountedLoop(Builder& b, const LoopSpec& spec) : b_(b), spec_(spec), body_(b.inner()) {}

  Values emit() && {
    const Index passes_beside = std::exchange(b_.spent().loop_passes, 1);
    lower_body();
    find_invariants();
    if (!count_passes_by_length()) count_passes();
    const Index own_passes = is_within_longest_axis(b_, spec_, steps_) ? 1 : steps_.pin();
    b_.spent().loop_passes = std::max(passes_beside, own_passes * b_.spent().loop_passes);
    hoist_invariants();
    read_rows_as_sequences();
    return emit_net();
  }

 private:
  // A Gather that may take successive rows of something from outside.
  struct RowReader {
    ValueId data;
    ValueId index;
    ValueId row;
    Index first = 0;
    Index stride = 0;
    bool is_regular = true;
  };

  ir::Graph& graph() { return body_.graph(); }

  void lower_body() {
    body_.origin = {b_.origin.label, b_.origin.annotation};
    number_ = pass_number(body_);
    states_ = bundle(b_, spec_.states);
    for (ValueId& state : states_.parts) {
      const ValueId outside = std::exchange(state, graph().add_input(b_.symbolic_type(state)));
      inputs_[state] = {outside};
    }
    Values sources;
    const Values invariants = bring_inside(b_, spec_.invariants, body_, sources);
    for (std::size_t i = 0; i < sources.size(); ++i)
      inputs_[graph().inputs[states_.parts.size() + i]] = {sources[i]};
    body_.predict = [&](ValueId value) { return predict(value); };

    const Values results = spec_.lower_pass(body_, number_, unbundle(body_, states_), invariants);
    condition_ = results[0];
    const auto collected = results.end() - spec_.collected;
    const Bundle<ValueId> next = bundle(body_, {results.begin() + 1, collected});
    if (next.forms != states_.forms) refuse_step_net("sequences must keep their length");
    for (std::size_t i = 0; i < next.parts.size(); ++i) {
      if (body_.symbolic_type(next.parts[i]) != body_.symbolic_type(states_.parts[i]))
        refuse_step_net("carried values must keep their shapes");
      inputs_[states_.parts[i]].next = next.parts[i];
    }
    for (auto items = collected; items != results.end(); ++items) {
      const Values runs = with_runs_joined(body_, contents_of(body_, *items)).runs;
      if (runs.size() > 1) refuse_step_net("sequences must have items of one shape");
      added_.push_back(runs.empty() ? kAbsent : runs[0]);
    }
  }

  // What the value is in the first pass. count_passes() checks that it stays so.
  Tensor predict(ValueId value) {
    constexpr std::size_t kMaxPredictions = 256;
    CounterEvaluator first(b_, body_, inputs_, number_);
    if (predictions_.size() == kMaxPredictions || !first.include(value, true))
      refuse_step_net("shapes may not depend on its data");
    first.run_pass();
    return predictions_.emplace_back(value, first[value]).second;
  }

  [[nodiscard]] bool is_invariant(ValueId value) {
    return is_invariant_[value] || graph().constant(value) != nullptr;
  }

  void find_invariants() {
    is_invariant_.resize(graph().values.size());
    for (const auto& [value, input] : inputs_) is_invariant_[value] = input.next == kAbsent;
    for (const ir::Node& node : graph().nodes) {
      const auto* primitive = node.as<Primitive>();
      if (primitive == nullptr || !primitive->is_foldable() || node.outputs[0] == number_) continue;
      if (std::ranges::all_of(node.inputs, [&](ValueId input) { return is_invariant(input); })) {
        for (const ValueId output : node.outputs) is_invariant_[output] = true;
      } else if (node.as<Gather>() != nullptr && is_invariant(node.inputs[0]) &&
                 body_.dims(node.inputs[0])[0].is(1) && product(body_.dims(node.inputs[1])).is(1)) {
        readers_.push_back({node.inputs[0], node.inputs[1], node.outputs[0]});
      }
    }
  }

  // For `for t in range(T)`, where T is the length of a tensor that the loop reads. No pass has to
  // be tried, so the plan serves every T.
  bool count_passes_by_length() {
    const std::optional<Dims> starts = b_.elements_of(spec_.condition);
    const std::optional<Dims> most = b_.elements_of(spec_.max_passes);
    if (!predictions_.empty() || !starts || starts->front().is(0) || !most) return false;
    const CounterFormulas counters(b_, body_, inputs_, number_);
    const std::optional<Dim> passes = counters.passes(condition_, most->front());
    if (!passes || passes->is_constant() || *passes < 2 ||
        !is_within_longest_axis(b_, spec_, *passes))
      return false;
    steps_ = *passes;
    for (RowReader& reader : readers_) {
      const auto index = counters.of(reader.index);
      reader.is_regular = index && index->rises && index->first.is_constant() &&
                          index->first >= 0 && index->first + steps_ <= body_.dims(reader.data)[1];
      reader.first = index ? index->first.present() : 0;
      reader.stride = 1;
    }
    for (const ValueId state : states_.parts) {
      if (const auto count = counters.of(state); count && count->rises)
        finals_[state] =
            b_.tensor_of(body_.dtype(state), body_.shape(state), {count->first + steps_});
    }
    return true;
  }

  void count_passes() {
    CounterEvaluator counters(b_, body_, inputs_, number_);
    if (!counters.include(condition_, true))
      refuse_step_net("condition may not depend on its data");
    for (const auto& prediction : predictions_) {
      if (!counters.include(prediction.first, true))
        refuse_step_net("shapes may not depend on its data");
    }
    std::erase_if(readers_, [&](const RowReader& r) { return !counters.include(r.index, false); });
    for (const ValueId state : states_.parts) {
      if (body_.rank(state) == 0 && kind_of(body_.dtype(state)) == 'i')
        (void)counters.include(state, false);
    }

    const auto is_set = [](const Tensor& tensor) { return tensor.bytes()[0] != std::byte{0}; };
    const Limits& limits = b_.target().limits;
    const Index allowed =
        std::max(limits.max_loop_passes / b_.spent().loop_passes, longest_axis(b_, spec_));
    Index passes = 0;
    Index most =
        is_set(b_.known(spec_.condition)) ? b_.known(spec_.max_passes).values<Index>()[0] : 0;
    const Tensor& goes_on = counters[condition_];
    if (most > allowed && body_.constant_of(condition_) && is_set(goes_on)) refuse_passes(limits);
    for (; passes < most; ++passes) {
      if (passes == allowed) refuse_passes(limits);
      check_interruption();
      counters.run_pass();
      for (const auto& [value, predicted] : predictions_) {
        if (!std::ranges::equal(counters[value].bytes(), predicted.bytes()))
          refuse_step_net("passes must all have the same shapes");
      }
      for (RowReader& reader : readers_)
        note_row(reader, passes, counters[reader.index].values<Index>()[0]);
      if (!is_set(goes_on)) most = passes + 1;
      counters.advance();
    }
    steps_ = passes;
    for (const ValueId state : states_.parts) {
      if (counters.includes(state)) finals_[state] = b_.constant(counters[state]);
    }
  }

  void note_row(RowReader& reader, Index pass, Index index) {
    const Index rows = graph().type(reader.data).shape[1];
    const Index row = index < 0 ? index + rows : index;
    reader.is_regular &= row >= 0 && row < rows;
    if (!reader.is_regular) return;
    if (pass == 0) reader.first = row;
    if (pass == 1) reader.stride = row - reader.first;
    reader.is_regular = row == reader.first + pass * reader.stride;
  }

  ValueId outside_of(ValueId invariant) {
    const Tensor* constant = graph().constant(invariant);
    return constant != nullptr ? b_.constant(*constant) : inputs_[invariant].outside;
  }

  Values emit_outside(const ir::Node& node, Values inputs) {
    SymbolicTypes types;
    for (const ValueId output : node.outputs) types.push_back(body_.symbolic_type(output));
    const Builder::Origin own = std::exchange(b_.origin, {node.label, node.annotation});
    Values outputs = b_.emit(node.operation, std::move(inputs), types);
    b_.origin = own;
    return outputs;
  }

  // Work on invariants is done once, before the loop, unless that would be more often.
  void hoist_invariants() {
    if (steps_ == 0) return;
    for (const ir::Node& node : graph().nodes) {
      if (!is_invariant_[node.outputs[0]]) continue;
      Values inputs = node.inputs;
      for (ValueId& input : inputs) input = outside_of(input);
      const Values outputs = emit_outside(node, std::move(inputs));
      for (std::size_t i = 0; i < outputs.size(); ++i) inputs_[node.outputs[i]] = {outputs[i]};
    }
  }

  // As a sequence, x[t] needs no copy, and the net can merge with the one that writes x.
  void read_rows_as_sequences() {
    for (const RowReader& reader : readers_) {
      if (!reader.is_regular || std::abs(reader.stride) != 1) continue;
      const Dim first = reader.stride > 0 ? reader.first : reader.first - steps_ + 1;
      const ValueId data =
          reshape(b_, outside_of(reader.data), without_axis(body_.dims(reader.data), 0));
      inputs_[reader.row] = {slice(b_, data, 0, first, first + steps_)};
      flows_[reader.row] = reader.stride > 0 ? Flow::kForward : Flow::kBackward;
    }
  }

  // Drops the nodes that have moved outside, and those that only counted.
  void drop_unneeded() {
    std::erase_if(graph().nodes,
                  [&](const ir::Node& node) { return inputs_.contains(node.outputs[0]); });
    const DependencyGraph edges = graph().dependencies();
    Values pending = added_;
    std::erase(pending, kAbsent);
    for (const ValueId state : states_.parts) {
      if (!finals_.contains(state)) pending.push_back(inputs_[state].next);
    }
    uses_.resize(graph().values.size());
    std::vector<bool> is_needed(graph().nodes.size());
    while (!pending.empty()) {
      const ValueId value = pending.back();
      pending.pop_back();
      if (uses_[value]++ > 0) continue;
      if (finals_.contains(value)) pending.push_back(inputs_[value].next);
      for (const OperatorId op : edges.producers(value)) {
        const Values& inputs = graph().nodes[op].inputs;
        if (!is_needed[op]) pending.insert(pending.end(), inputs.begin(), inputs.end());
        is_needed[op] = true;
      }
    }
    std::vector<ir::Node> needed;
    for (std::size_t op = 0; op < is_needed.size(); ++op) {
      if (is_needed[op]) needed.push_back(std::move(graph().nodes[op]));
    }
    graph().nodes = std::move(needed);
  }

  // y[t] = row is a state that each pass would copy whole. If nothing reads it, the rows are
  // collected instead, and all scattered after the loop. Returns those nodes, by their state.
  std::map<ValueId, ir::Node> take_scatters() {
    std::map<ValueId, ir::Node> scatters;
    std::erase_if(graph().nodes, [&](const ir::Node& node) {
      if (node.as<Scatter>() == nullptr) return false;
      const ValueId state = node.inputs[0];
      const bool is_deferred = inputs_.contains(state) && inputs_[state].next == node.outputs[0] &&
                               !finals_.contains(state) && uses_[state] == 1 &&
                               uses_[node.outputs[0]] == 1 &&
                               steps_ <= 2 * product(body_.dims(state)) /
                                             std::max<Dim>(1, product(body_.dims(node.inputs[2])));
      if (is_deferred) scatters.emplace(state, node);
      return is_deferred;
    });
    return scatters;
  }

  Values emit_net() {
    drop_unneeded();
    const std::map<ValueId, ir::Node> scatters = take_scatters();
    auto net = std::make_shared<ir::StepNet>();
    net->set_length(steps_);
    graph().inputs.clear();
    Values operands;
    SymbolicTypes types;
    const auto add_output = [&](ValueId value, Flow flow) {
      net->output_flows.push_back(flow);
      graph().outputs.push_back(value);
      SymbolicType& type = types.emplace_back(body_.symbolic_type(value));
      if (flow != Flow::kState) type.shape = with_axis(type.shape, 0, steps_);
    };
    Values carried;
    for (const auto& [value, input] : inputs_) {
      const bool is_state = input.next != kAbsent;
      if (scatters.contains(value) || (uses_[value] == 0 && (!is_state || finals_.contains(value))))
        continue;
      const Flow flow = flows_.contains(value) ? flows_[value] : Flow::kInvariant;
      net->input_flows.push_back(is_state ? Flow::kState : flow);
      graph().inputs.push_back(value);
      operands.push_back(input.outside);
      if (is_state) add_output(input.next, Flow::kState);
      if (is_state) carried.push_back(value);
    }
    for (const auto& [state, node] : scatters) {
      for (const int input : {1, 2}) add_output(node.inputs[input], Flow::kForward);
    }
    for (const ValueId run : added_) {
      if (run != kAbsent) add_output(run, Flow::kForward);
    }
    net->body = graph();
    const Values outputs = b_.emit(std::move(net), std::move(operands), types);

    auto output = outputs.begin();
    for (const ValueId state : carried) finals_.emplace(state, *output++);
    for (const auto& [state, node] : scatters) {
      finals_[state] = emit_outside(node, {inputs_[state].outside, output[0], output[1]})[0];
      output += 2;
    }
    for (ValueId& state : states_.parts) state = finals_[state];
    Values results = unbundle(b_, states_);
    for (const ValueId run : added_) {
      Sequence items;
      if (run != kAbsent) {
        const Dims shape = body_.dims(run);
        items.runs = {reshape(b_, *output++, with_extent(shape, 0, steps_ * shape[0]))};
      }
      results.push_back(b_.sequence(items));
    }
    return results;
  }

  Builder& b_;
  const LoopSpec& spec_;
  Builder body_;
  // Unless they say otherwise, these values are the body's.
  ValueId number_ = kAbsent;
  ValueId condition_ = kAbsent;
  Bundle<ValueId> states_;
  std::map<ValueId, BodyInput> inputs_;
  std::map<ValueId, Flow> flows_;      // Of the inputs that are sequences.
  std::map<ValueId, ValueId> finals_;  // From a state to its final value, outside.
  Values added_;                       // For each collected sequence, a pass's run or kAbsent.
  std::vector<std::pair<ValueId, Tensor>> predictions_;
  std::vector<RowReader> readers_;
  std::vector<bool> is_invariant_;
  std::vector<int> uses_;
  Dim steps_;
};

}  // namespace

Values emit_counted_loop(Builder& b, const LoopSpec& spec) { return CountedLoop(b, spec).emit(); }

}  // namespace rondel::ops
