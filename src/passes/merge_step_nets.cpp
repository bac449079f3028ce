#include <algorithm>
#include <unordered_map>

#include "graph/step_net.h"
#include "ops/movement.h"
#include "passes/passes.h"

namespace rondel::passes {
namespace {

using graph::Flow;
using graph::Graph;
using graph::Node;
using graph::StepNet;
using graph::ValueId;
using ops::SliceAxes;

// A value that the merged net could give one timestep at a time.
struct Timed {
  Index axis;
  Flow flow;
};

// A node that could join the net. For one that is no step net, how it is cut by time.
struct Member {
  Node node;
  SliceAxes axes{};
  Flow flow = Flow::kForward;
};

// Whether the timesteps lie one after another in memory, as a step net's sequences must.
bool is_time_major(const TensorType& type, Index axis) { return product(type.shape, 0, axis) == 1; }

// Sorts the nodes that follow a step net into those that can run before it, in it and after it.
class Grouping {
 public:
  Grouping(const Graph& graph, std::vector<Node> nodes)
      : graph_(graph),
        steps_(nodes[0].as<StepNet>()->steps),
        limit_(nodes[0].as<StepNet>()->max_steps_in_flight) {
    for (Node& node : nodes) place(std::move(node));
    release_trailing_members();
  }

  std::vector<Node> before;
  std::vector<Member> members;
  std::vector<Node> after;

 private:
  [[nodiscard]] const Timed* timed(ValueId value) const {
    const auto found = derived_.find(value);
    return found != derived_.end() && found->second ? &*found->second : nullptr;
  }

  void place(Node node) {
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
    if (net.steps != steps_ || net.max_steps_in_flight != limit_) return std::nullopt;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (!derived_.contains(node.inputs[i])) continue;
      const Timed* input = timed(node.inputs[i]);
      if (input == nullptr || input->flow != net.input_flows[i] ||
          !is_time_major(graph_.type(node.inputs[i]), input->axis)) {
        return std::nullopt;
      }
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const Flow flow = net.output_flows[i];
      derived_[node.outputs[i]] =
          flow == Flow::kState ? std::nullopt : std::optional(Timed{0, flow});
    }
    return Member{node};
  }

  std::optional<Member> admit_primitive(const Node& node) {
    const auto* primitive = node.as<ops::Primitive>();
    const auto lead =
        std::ranges::find_if(node.inputs, [&](ValueId v) { return timed(v) != nullptr; });
    if (primitive == nullptr || lead == node.inputs.end()) return std::nullopt;
    const Timed time = *timed(*lead);
    const auto axes = primitive->slice_along(
        {graph_, node}, static_cast<int>(lead - node.inputs.begin()), time.axis);
    if (!axes) return std::nullopt;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId value = node.inputs[i];
      const Index axis = axes->inputs[i];
      const Timed* own = timed(value);
      const bool fits = derived_.contains(value)
                            ? own != nullptr && own->axis == axis && own->flow == time.flow
                            : axis == SliceAxes::kWhole || is_time_major(graph_.type(value), axis);
      if (!fits) return std::nullopt;
    }
    derived_[node.outputs[0]] = Timed{axes->output, time.flow};
    return Member{node, *axes, time.flow};
  }

  // Work that leads to no step net gains nothing inside, and outside it can use every thread.
  void release_trailing_members() {
    std::vector<bool> feeds_a_net(graph_.values.size(), false);
    std::vector<Member> kept;
    std::vector<Node> released;
    for (auto member = members.rbegin(); member != members.rend(); ++member) {
      if (member->node.as<StepNet>() == nullptr && !feeds_a_net[member->node.outputs[0]]) {
        released.push_back(std::move(member->node));
        continue;
      }
      for (const ValueId input : member->node.inputs) feeds_a_net[input] = true;
      kept.push_back(std::move(*member));
    }
    members.assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
    after.insert(after.begin(), std::move_iterator(released.rbegin()),
                 std::move_iterator(released.rend()));
  }

  const Graph& graph_;
  Index steps_;
  int limit_;  // On the steps in flight.
  // Everything that depends on a member. Empty for what exists only when the net has finished.
  std::unordered_map<ValueId, std::optional<Timed>> derived_;
};

// Builds the merged net. Inside it a timed value keeps its rank, with extent 1 on the time axis.
class Merger {
 public:
  Merger(Graph& graph, const std::vector<Member>& members) : graph_(graph) {
    net_->steps = members[0].node.as<StepNet>()->steps;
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
  [[nodiscard]] TensorType one_step_of(ValueId outer, Index axis) const {
    return {graph_.type(outer).dtype, with_extent(graph_.type(outer).shape, axis, 1)};
  }

  ValueId reshaped(ValueId inner, const TensorType& type) {
    Graph& body = net_->body;
    if (body.type(inner) == type) return inner;
    const ValueId result = body.add_value(type);
    body.nodes.push_back({node_.label, std::make_shared<ops::Reshape>(), {inner}, {result}});
    return result;
  }

  // The body's value for an outer one: a member's result, a constant, or a new input.
  ValueId bring_in(ValueId outer, Flow flow, const TensorType& type) {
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
    graph::Values renamed(net.body.values.size(), graph::kAbsent);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = net.body.inputs[i];
      renamed[input] = bring_in(node.inputs[i], net.input_flows[i], net.body.type(input));
    }
    const auto rename = [&](ValueId value) {
      if (renamed[value] == graph::kAbsent) {
        renamed[value] = net_->body.add_value({});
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
      input = axis == SliceAxes::kWhole ? bring_in(input, Flow::kInvariant, graph_.type(input))
                                        : bring_in(input, member.flow, one_step_of(input, axis));
    }
    const ValueId outer = member.node.outputs[0];
    const ValueId inner = inside_[outer] =
        net_->body.add_value(one_step_of(outer, member.axes.output));
    copy.outputs = {inner};
    net_->body.nodes.push_back(std::move(copy));
    if (is_time_major(graph_.type(outer), member.axes.output)) {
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
  std::vector<Node> pending = std::move(lowered.nodes);
  while (!pending.empty()) {
    const auto first_net = std::ranges::find_if(pending, [](const Node& node) {
      return node.as<StepNet>() != nullptr && node.as<StepNet>()->steps > 1;
    });
    std::move(pending.begin(), first_net, std::back_inserter(done));
    pending.erase(pending.begin(), first_net);
    if (pending.empty()) break;
    Grouping group(lowered, std::move(pending));
    if (group.members.size() == 1) {
      done.push_back(std::move(group.members[0].node));
      pending = std::move(group.before);
    } else {
      // What must come first may hold step nets of its own.
      lowered.nodes = std::move(group.before);
      merge_step_nets(lowered);
      std::ranges::move(lowered.nodes, std::back_inserter(done));
      Merger(lowered, group.members).append_to(done);
      pending.clear();
    }
    std::ranges::move(group.after, std::back_inserter(pending));
  }
  lowered.nodes = std::move(done);
}

}  // namespace rondel::passes
