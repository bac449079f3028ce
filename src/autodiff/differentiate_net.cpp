// A step net's gradient. The body's gradient is appended to a copy of the body, and that is then
// cut in two: what the second part reads of the first, the net forwards keeps as sequences.
#include <map>

#include "autodiff/differentiate.h"
#include "primitives/arithmetic.h"
#include "primitives/row_sums.h"

namespace rondel::passes {
namespace {

using ir::Flow;
using ir::Graph;
using ir::kAbsent;
using ir::Node;
using ir::StepNet;
using ir::ValueId;
using ir::Values;

Flow opposite(Flow flow) {
  if (flow == Flow::kForward) return Flow::kBackward;
  return flow == Flow::kBackward ? Flow::kForward : flow;
}

class NetDifferentiator {
 public:
  NetDifferentiator(ops::Backward& d, const StepNet& net)
      : d_(d), net_(net), body_(d.b.inner()), adjoints_(body_), back_(std::make_shared<StepNet>()) {
    body_.graph() = net.body;
    body_.origin = d.b.origin;
    const auto reads = [&](Flow flow) { return std::ranges::count(net.input_flows, flow) > 0; };
    order_ = reads(Flow::kBackward) && !reads(Flow::kForward) ? Flow::kBackward : Flow::kForward;
    for (int input = 0, output = 0; input < d.inputs(); ++input) {
      if (net.input_flows[input] != Flow::kState) continue;
      while (net.output_flows[output] != Flow::kState) ++output;
      states_.push_back({input, output++});
    }
  }

  void run() && {
    find_active();
    keep_states_that_matter();
    seed();
    propagate_back(body_, net_.body.nodes.size(), adjoints_, active_);
    body_.origin = d_.b.origin;
    for (const State& state : states_)
      add_result(state.input, adjoints_.total(inner_input(state.input)), Flow::kState);
    for (int input = 0; input < d_.inputs(); ++input) {
      const Flow flow = net_.input_flows[input];
      if (flow == Flow::kState || !d_.wants(input) || !adjoints_.has(inner_input(input))) continue;
      if (flow == Flow::kInvariant) {
        sum_over_steps(input);
      } else {
        add_result(input, adjoints_.total(inner_input(input)), opposite(flow));
      }
    }
    emit();
  }

 private:
  // A larger gradient is summed as the steps go, rather than kept for each of them.
  static constexpr Index kMaxKeptElements = 4096;

  struct State {
    int input;
    int output;
  };

  // Part of an invariant's gradient: a RowSum, on these values of all the steps.
  struct LateSum {
    int input;
    std::shared_ptr<const ir::Operation> operation;
    Values operands;
    TensorType type;
  };

  Graph& joint() { return body_.graph(); }
  [[nodiscard]] ValueId inner_input(int input) const { return net_.body.inputs[input]; }
  [[nodiscard]] ValueId inner_output(int output) const { return net_.body.outputs[output]; }
  [[nodiscard]] TensorType for_all_steps(ValueId inner) const {
    return {body_.dtype(inner), with_axis(body_.shape(inner), 0, net_.steps)};
  }

  // Copies marks between the two ends of each state. False if there was none to copy.
  bool cross_states(std::vector<bool>& marks, bool forwards) const {
    bool changed = false;
    for (const State& state : states_) {
      ValueId from = inner_output(state.output);
      ValueId to = inner_input(state.input);
      if (!forwards) std::swap(from, to);
      if (marks[from] && !marks[to]) marks[to] = changed = true;
    }
    return changed;
  }

  void find_active() {
    active_.resize(net_.body.values.size());
    for (int input = 0; input < d_.inputs(); ++input)
      active_[inner_input(input)] =
          d_.wants(input) && body_.type(inner_input(input)).elements() > 0;
    do {
      mark_dependents(net_.body, active_);
    } while (cross_states(active_, true));
  }

  // Those that are active, and lead to an output that has a gradient.
  void keep_states_that_matter() {
    std::vector<bool> leads(active_.size(), false);
    for (int output = 0; output < d_.outputs(); ++output) {
      if (d_.has_gradient(output)) leads[inner_output(output)] = true;
    }
    for (const State& state : states_) {
      if (d_.has_gradient(state.output)) leads[inner_input(state.input)] = true;
    }
    const std::vector<Node>& nodes = net_.body.nodes;
    do {
      for (std::size_t i = nodes.size(); i-- > 0;) {
        if (std::ranges::none_of(nodes[i].outputs,
                                 [&](ValueId v) { return leads[v] && active_[v]; }))
          continue;
        for (const ValueId input : nodes[i].inputs) leads[input] = true;
      }
    } while (cross_states(leads, false));
    std::erase_if(states_, [&](const State& state) {
      const ValueId value = inner_input(state.input);
      return !active_[value] || !leads[value] || !ops::is_float(body_.dtype(value));
    });
  }

  void take(ValueId inner, ValueId outer, Flow flow) {
    back_inputs_.push_back(inner);
    back_->input_flows.push_back(flow);
    operands_.push_back(outer);
  }

  ValueId add_input(const TensorType& type, ValueId outer, Flow flow) {
    take(joint().add_value(type), outer, flow);
    return back_inputs_.back();
  }

  // Returns its place among the outputs.
  int add_output(ValueId inner, Flow flow, TensorType outer) {
    back_outputs_.push_back(inner);
    back_->output_flows.push_back(flow);
    result_types_.push_back(std::move(outer));
    return static_cast<int>(back_outputs_.size()) - 1;
  }

  void add_result(int input, ValueId inner, Flow flow) {
    results_.emplace_back(input, add_output(inner, flow, d_.b.type(d_.in(input))));
  }

  // States come first, as Backward::gradient_in_parts() promises.
  void seed() {
    for (const State& state : states_) {
      const ValueId history = inner_input(state.input);
      const ValueId row = inner_output(state.output);
      ValueId later = add_input(body_.type(history), d_.gradient(state.output), Flow::kState);
      const Index size = body_.type(history).elements();
      if (const Index row_size = body_.type(row).elements(); row_size < size) {
        // The next history is this one without its oldest row, and then the new row.
        const Index kept = size - row_size;
        adjoints_.add_moved(history, later, {{0, {kept}, row_size, {1}, 0, {1}}});
        later = slice(body_, reshape(body_, later, {size}), 0, {kept, size});
      }
      if (active_[row]) adjoints_.add(row, later);
    }
    for (int output = 0; output < d_.outputs(); ++output) {
      const Flow flow = net_.output_flows[output];
      const ValueId value = inner_output(output);
      if (flow != Flow::kState && d_.has_gradient(output) && active_[value])
        adjoints_.add(value, add_input(body_.type(value), d_.gradient(output), opposite(flow)));
    }
  }

  // Null for an input or a constant.
  const Node* producer_of(ValueId value) {
    const std::vector<Node>& nodes = joint().nodes;
    for (; indexed_nodes_ < nodes.size(); ++indexed_nodes_) {
      for (const ValueId output : nodes[indexed_nodes_].outputs)
        producers_[output] = indexed_nodes_;
    }
    return producers_.contains(value) ? &nodes[producers_[value]] : nullptr;
  }

  ValueId behind_reshapes(ValueId value) {
    for (;;) {
      const Node* node = producer_of(value);
      if (node == nullptr || !is_view(joint(), *node) ||
          body_.type(node->inputs[0]).elements() != body_.type(value).elements()) {
        return value;
      }
      value = node->inputs[0];
    }
  }

  bool is_from_forwards(ValueId value) {
    if (producer_of(value) != nullptr) return producers_[value] < net_.body.nodes.size();
    return value < std::ssize(net_.body.values);
  }

  // A net of segments keeps nothing for each step.
  void sum_over_steps(int input) {
    Values rest;
    for (const ValueId term : adjoints_.terms(inner_input(input))) {
      const Node* node = producer_of(behind_reshapes(term));
      if (!net_.holds_segments && node != nullptr && node->as<ops::RowSum>() != nullptr) {
        late_sums_.push_back({input, node->operation, node->inputs, body_.type(node->outputs[0])});
      } else {
        rest.push_back(term);
      }
    }
    if (rest.empty()) return;
    const ValueId term = adjoints_.sum(rest);
    const TensorType type = body_.type(term);
    if (!net_.holds_segments && type.dtype == DType::kFloat32 &&
        type.elements() <= kMaxKeptElements) {
      const ValueId row = reshape(body_, term, {type.elements()});
      const Node* node = producer_of(column_sum(body_, row));
      if (node != nullptr)
        return late_sums_.push_back({input, node->operation, {row}, body_.type(row)});
    }
    const ValueId so_far = add_input(type, zeros(d_.b, type.dtype, type.shape), Flow::kState);
    add_result(input, add(body_, so_far, term), Flow::kState);
  }

  // The place among the forward node's inputs of a sequence that already holds the value.
  [[nodiscard]] std::optional<int> input_for(ValueId value) const {
    const auto found = std::ranges::find(net_.body.inputs, value);
    const auto input = static_cast<int>(found - net_.body.inputs.begin());
    if (found == net_.body.inputs.end() || net_.input_flows[input] == Flow::kState)
      return std::nullopt;
    return input;
  }

  // Has the net forwards collect these values, and notes where each then is in `sequences_`.
  void keep(const Values& values) {
    const auto forward = std::make_shared<StepNet>(net_);
    if (!net_.holds_segments) {
      forward->body.values = joint().values;
      std::copy_n(joint().nodes.begin(), net_.body.nodes.size(), forward->body.nodes.begin());
    }
    for (int output = 0; output < d_.outputs(); ++output) {
      if (net_.output_flows[output] == order_)
        sequences_[behind_reshapes(inner_output(output))] = d_.out(output);
    }
    for (int input = 0; input < d_.inputs(); ++input) {
      if (net_.input_flows[input] == order_) sequences_[inner_input(input)] = d_.in(input);
    }
    Values added;
    std::vector<TensorType> types;
    for (const ValueId value : values) {
      if (!sequences_.emplace(value, kAbsent).second) continue;
      forward->add_output(added.emplace_back(value), order_);
      types.push_back(for_all_steps(value));
    }
    const Values outer = d_.extend(forward, types);
    for (std::size_t i = 0; i < added.size(); ++i) sequences_[added[i]] = outer[i];
  }

  // Returns what it needs of the steps forwards.
  Values make_body() {
    Graph& body = back_->body = joint();
    if (!net_.holds_segments) {
      const auto forwards_end = body.nodes.begin() + std::ssize(net_.body.nodes);
      body.nodes.erase(std::remove_if(body.nodes.begin(), forwards_end,
                                      [&](const Node& node) { return !is_view(body, node); }),
                       forwards_end);
    }
    body.inputs = back_inputs_;
    body.outputs = back_outputs_;
    body.prune();
    Values needed;
    for (const ValueId value : free_values(body)) {
      if (const std::optional<int> input = input_for(value)) {
        take(value, d_.in(*input), opposite(net_.input_flows[*input]));
      } else {
        needed.push_back(value);
      }
    }
    return needed;
  }

  void emit() {
    Values kept;
    std::map<ValueId, int> collected;  // By the net backwards, with their places among its outputs.
    for (const LateSum& sum : late_sums_) {
      for (const ValueId operand : sum.operands) {
        const ValueId value = behind_reshapes(operand);
        if (is_from_forwards(value)) {
          kept.push_back(value);
        } else if (!collected.contains(value)) {
          collected[value] = add_output(value, opposite(order_), for_all_steps(value));
        }
      }
    }
    const Values read = make_body();
    kept.insert(kept.end(), read.begin(), read.end());
    keep(kept);
    for (const ValueId value : read) take(value, sequences_[value], opposite(order_));
    back_->body.inputs = back_inputs_;
    back_->steps = net_.steps;
    back_->max_steps_in_flight = net_.max_steps_in_flight;
    back_->holds_segments = net_.holds_segments;

    ops::Builder& b = d_.b;
    const Values outputs = b.emit(back_, operands_, result_types_);
    for (const auto& [input, output] : results_) d_.give(input, outputs[output]);
    for (const auto& [value, output] : collected) sequences_[value] = outputs[output];
    for (const LateSum& sum : late_sums_) {
      Values operands;
      for (const ValueId operand : sum.operands)
        operands.push_back(
            reshape(b, sequences_[behind_reshapes(operand)], for_all_steps(operand).shape));
      d_.give(sum.input, b.emit(sum.operation, std::move(operands), std::vector{sum.type})[0]);
    }
  }

  ops::Backward& d_;
  const StepNet& net_;
  ops::Builder body_;  // The body, and then its gradient.
  ops::Adjoints adjoints_;
  Flow order_;  // That of the sequences that are kept.
  std::vector<State> states_;
  std::vector<bool> active_;
  std::map<ValueId, std::size_t> producers_;
  std::size_t indexed_nodes_ = 0;

  std::shared_ptr<StepNet> back_;
  Values back_inputs_;
  Values operands_;  // Those, outside.
  Values back_outputs_;
  std::vector<TensorType> result_types_;
  std::vector<std::pair<int, int>>
      results_;  // An input forwards, and the output that is its gradient.
  std::vector<LateSum> late_sums_;
  std::map<ValueId, ValueId> sequences_;  // From a value inside to that of all steps, outside.
};

}  // namespace

void differentiate_net(ops::Backward& d, const StepNet& net) { NetDifferentiator(d, net).run(); }

}  // namespace rondel::passes
