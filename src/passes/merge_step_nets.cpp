#include <algorithm>
#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "base/interruption.h"
#include "ir/step_net.h"
#include "passes/passes.h"
#include "primitives/movement.h"

namespace rondel::passes {
namespace {

using ir::Flow;
using ir::Graph;
using ir::Node;
using ir::StepNet;
using ir::ValueId;
using ops::AxisUse;

// A value that the merged net could give one timestep at a time.
struct Timed {
  Index axis;
  Flow flow;
};

// A node that could join the net. For one that is no step net, how it is cut by time.
struct Member {
  Node node;
  AxisUse axes{};
  Flow flow = Flow::kForward;
};

// Whether the timesteps lie one after another in memory, as a step net's sequences must.
bool is_time_major(const Dims& shape, Index axis) {
  return std::all_of(shape.begin(), shape.begin() + axis, [](const Dim& d) { return d.is(1); });
}

// Sorts the nodes that follow a step net into those that can run before it, in it and after it.
class Grouping {
 public:
  // Takes its nodes from the front of `nodes`, of which the first is a step net.
  Grouping(const Graph& graph, std::deque<Node>& nodes)
      : graph_(graph),
        steps_(nodes[0].as<StepNet>()->length()),
        limit_(nodes[0].as<StepNet>()->max_steps_in_flight) {
    for (; !nodes.empty() && nodes_since_net_ < kLookAhead; nodes.pop_front())
      place(std::move(nodes.front()));
    release_trailing_members();
  }

  std::vector<Node> before;
  std::deque<Member> members;
  std::deque<Node> after;

 private:
  // How far past the last net that joined to look for another. It keeps the whole pass linear.
  static constexpr int kLookAhead = 256;
  static constexpr Index kLongSequenceBytes = 1 << 20;

  [[nodiscard]] const Timed* timed(ValueId value) const {
    const auto found = derived_.find(value);
    return found != derived_.end() && found->second ? &*found->second : nullptr;
  }

  void place(Node node) {
    ++nodes_since_net_;
    const bool depends =
        std::ranges::any_of(node.inputs, [&](ValueId v) { return derived_.contains(v); });
    if (auto member = node.as<StepNet>() != nullptr ? admit_net(node) : admit_primitive(node)) {
      members.push_back(std::move(*member));
    } else if (depends) {
      for (const ValueId output : node.outputs) derived_[output] = std::nullopt;
      after.push_back(std::move(node));
    } else {
      before.push_back(std::move(node));
    }
  }

  std::optional<Member> admit_net(const Node& node) {
    const auto& net = *node.as<StepNet>();
    if (!net.length().is(steps_) || net.max_steps_in_flight != limit_ || net.holds_segments)
      return std::nullopt;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (!derived_.contains(node.inputs[i])) continue;
      const Timed* input = timed(node.inputs[i]);
      if (input == nullptr || input->flow != net.input_flows[i] ||
          !is_time_major(graph_.dims(node.inputs[i]), input->axis)) {
        return std::nullopt;
      }
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const Flow flow = net.output_flows[i];
      derived_[node.outputs[i]] =
          flow == Flow::kState ? std::nullopt : std::optional(Timed{0, flow});
    }
    nodes_since_net_ = 0;
    return Member{node};
  }

  std::optional<Member> admit_primitive(const Node& node) {
    const auto* primitive = node.as<ops::Primitive>();
    const auto lead =
        std::ranges::find_if(node.inputs, [&](ValueId v) { return timed(v) != nullptr; });
    if (primitive == nullptr || lead == node.inputs.end()) return std::nullopt;
    const Timed time = *timed(*lead);
    const AxisUse axes =
        primitive->along({graph_, node}, static_cast<int>(lead - node.inputs.begin()), time.axis);
    if (!axes.is_independent() || axes.prefers_whole || node.outputs.size() > 1)
      return std::nullopt;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId value = node.inputs[i];
      const Index axis = axes.inputs[i];
      const Timed* own = timed(value);
      const bool fits = derived_.contains(value)
                            ? own != nullptr && own->axis == axis && own->flow == time.flow
                            : axis == AxisUse::kWhole || is_time_major(graph_.dims(value), axis);
      if (!fits) return std::nullopt;
    }
    derived_[node.outputs[0]] = Timed{axes.output, time.flow};
    return Member{node, axes, time.flow};
  }

  // Work that leads to no step net gains no time inside, and outside it can use every thread. But
  // there it needs whole sequences, so it stays in if those are long.
  void release_trailing_members() {
    std::unordered_set<ValueId> feeds_a_net;
    std::deque<Member> kept;
    for (; !members.empty(); members.pop_back()) {
      Node& node = members.back().node;
      const bool reads_much = std::ranges::any_of(node.inputs, [&](ValueId v) {
        return timed(v) != nullptr &&
               product(graph_.dims(v)) > kLongSequenceBytes / graph_.values[v].type.element_bytes();
      });
      if (node.as<StepNet>() == nullptr && !feeds_a_net.contains(node.outputs[0]) && !reads_much) {
        after.push_front(std::move(node));
        continue;
      }
      feeds_a_net.insert(node.inputs.begin(), node.inputs.end());
      kept.push_front(std::move(members.back()));
    }
    members = std::move(kept);
  }

  const Graph& graph_;
  int nodes_since_net_ = 0;
  Dim steps_;
  int limit_;  // On the steps in flight.
  // Everything that depends on a member. Empty for what exists only when the net has finished.
  std::unordered_map<ValueId, std::optional<Timed>> derived_;
};

// Builds the merged net. Inside it a timed value keeps its rank, with extent 1 on the time axis.
class Merger {
 public:
  Merger(Graph& graph, const std::deque<Member>& members) : graph_(graph) {
    net_->set_length(members[0].node.as<StepNet>()->length());
    net_->max_steps_in_flight = members[0].node.as<StepNet>()->max_steps_in_flight;
    node_.label = members[0].node.label + " and those merged with it";
    for (const Member& member : members) {
      if (const auto* net = member.node.as<StepNet>()) {
        add_net(member.node, *net);
      } else {
        add_primitive(member);
      }
    }
  }

  void append_to(std::vector<Node>& nodes) && {
    node_.operation = std::move(net_);
    nodes.push_back(std::move(node_));
    std::ranges::move(leftovers_, std::back_inserter(nodes));
  }

 private:
  [[nodiscard]] SymbolicType one_step_of(ValueId outer, Index axis) const {
    return {graph_.values[outer].type.dtype, with_extent(graph_.dims(outer), axis, 1)};
  }

  ValueId reshaped(ValueId inner, const SymbolicType& type) {
    Graph& body = net_->body;
    if (body.dims(inner).is(type.shape)) return inner;
    const ValueId result = body.add_value(type);
    body.nodes.push_back({node_.label, std::make_shared<ops::Reshape>(), {inner}, {result}});
    return result;
  }

  // The body's value for an outer one: a member's result, a constant, or a new input.
  ValueId bring_in(ValueId outer, Flow flow, const SymbolicType& type) {
    if (const auto found = inside_.find(outer); found != inside_.end())
      return reshaped(found->second, type);
    const Tensor* tensor = graph_.constant(outer);
    if (tensor != nullptr && flow == Flow::kInvariant) return net_->body.add_constant(*tensor);
    node_.inputs.push_back(outer);
    return net_->add_input(type, flow);
  }

  void give_out(ValueId inner, Flow flow, ValueId outer) {
    net_->add_output(inner, flow);
    node_.outputs.push_back(outer);
  }

  void add_net(const Node& node, const StepNet& net) {
    ir::Values renamed(net.body.values.size(), ir::kAbsent);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = net.body.inputs[i];
      renamed[input] = bring_in(node.inputs[i], net.input_flows[i], net.body.symbolic_type(input));
    }
    const auto rename = [&](ValueId value) {
      if (renamed[value] == ir::kAbsent) {
        renamed[value] = net_->body.add_value();
        net_->body.values.back() = net.body.values[value];
      }
      return renamed[value];
    };
    for (const Node& inner : net.body.nodes)
      net_->body.nodes.emplace_back(inner).rename_values(rename);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId output = rename(net.body.outputs[i]);
      give_out(output, net.output_flows[i], node.outputs[i]);
      inside_[node.outputs[i]] = output;
    }
  }

  void add_primitive(const Member& member) {
    Node copy = member.node;
    for (std::size_t i = 0; i < copy.inputs.size(); ++i) {
      ValueId& input = copy.inputs[i];
      const Index axis = member.axes.inputs[i];
      input = axis == AxisUse::kWhole
                  ? bring_in(input, Flow::kInvariant, graph_.symbolic_type(input))
                  : bring_in(input, member.flow, one_step_of(input, axis));
    }
    const ValueId outer = member.node.outputs[0];
    const ValueId inner = inside_[outer] =
        net_->body.add_value(one_step_of(outer, member.axes.output));
    copy.outputs = {inner};
    net_->body.nodes.push_back(std::move(copy));
    if (is_time_major(graph_.dims(outer), member.axes.output)) {
      give_out(inner, member.flow, outer);
    } else {
      leftovers_.push_back(
          member.node);  // For readers outside. Pruning drops it if there are none.
    }
  }

  Graph& graph_;
  std::shared_ptr<StepNet> net_ = std::make_shared<StepNet>();
  Node node_;
  std::vector<Node> leftovers_;
  std::unordered_map<ValueId, ValueId> inside_;
};

}  // namespace

void merge_step_nets(Graph& lowered) {
  std::vector<Node> done;
  std::deque<Node> pending(std::move_iterator(lowered.nodes.begin()),
                           std::move_iterator(lowered.nodes.end()));
  const auto put_back = [&](auto& nodes) {
    pending.insert(pending.begin(), std::move_iterator(nodes.begin()),
                   std::move_iterator(nodes.end()));
  };
  while (!pending.empty()) {
    check_interruption();
    if (const auto* net = pending.front().as<StepNet>();
        net == nullptr || net->steps <= 1 || net->holds_segments) {
      done.push_back(std::move(pending.front()));
      pending.pop_front();
      continue;
    }
    Grouping group(lowered, pending);
    put_back(group.after);
    if (group.members.size() == 1) {
      done.push_back(std::move(group.members[0].node));
      put_back(group.before);
    } else {
      // What must come first may hold step nets of its own.
      lowered.nodes = std::move(group.before);
      merge_step_nets(lowered);
      std::ranges::move(lowered.nodes, std::back_inserter(done));
      Merger(lowered, group.members).append_to(done);
    }
  }
  lowered.nodes = std::move(done);
}

}  // namespace rondel::passes
