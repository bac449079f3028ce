#include "onnx/ops/control/appending.h"

#include <algorithm>
#include <set>

#include "ir/operator_call.h"

namespace rondel::ops {
namespace {

// Follows the values that are the sequence with more items appended.
class AppendFollower {
 public:
  using Positions = std::set<Index>;

  // From their positions among a graph's inputs to those among its outputs.
  Positions follow(const ir::Graph& graph, const Positions& inputs) {
    std::set<ir::ValueId> derived;
    for (const Index input : inputs) {
      if (input < std::ssize(graph.inputs)) derived.insert(graph.inputs[input]);
    }
    const auto positions_in = [&](const ir::Values& values) {
      Positions positions;
      for (Index i = 0; i < std::ssize(values); ++i) {
        if (derived.contains(values[i])) positions.insert(i);
      }
      return positions;
    };
    for (const ir::Node& node : graph.nodes) {
      const Positions given = positions_in(node.inputs);
      if (given.empty()) continue;
      for (const Index output : follow(graph, node, given)) {
        if (output < std::ssize(node.outputs) && node.outputs[output] != ir::kAbsent)
          derived.insert(node.outputs[output]);
      }
    }
    return positions_in(graph.outputs);
  }

  SequenceUse use = SequenceUse::kAppend;

 private:
  Positions follow(const ir::Graph& graph, const ir::Node& node, const Positions& given) {
    const auto& call = *node.as<ir::OperatorCall>();
    const bool is_first = given == Positions{0};
    const bool has_position = call.own_inputs > 2 && node.inputs[2] != ir::kAbsent;
    if (is_first && (call.name == "Identity" || (call.name == "SequenceInsert" && !has_position)))
      return {0};
    if (is_first && call.name == "SequenceLength") return {};
    if (is_first && call.name == "SequenceAt" && call.own_inputs == 2 &&
        is_minus_one(graph.constant(node.inputs[1]))) {
      use = std::max(use, SequenceUse::kAppendAndLast);
      return {};
    }
    if (call.name == "If") {
      Positions outputs = follow_into(call, "then_branch", given);
      if (outputs == follow_into(call, "else_branch", given)) return outputs;
    } else if (call.name == "Loop" && *given.begin() >= 2) {
      Positions outputs;
      Positions in_body;
      for (const Index input : given) {
        if (input >= call.own_inputs) break;
        outputs.insert(input - 2);
        in_body.insert(input - 1);
      }
      if (in_body == follow_into(call, "body", given)) return outputs;
    }
    use = SequenceUse::kAny;
    return {};
  }

  // A Loop's own inputs line up with its body's, and an If has none to pass on.
  Positions follow_into(const ir::OperatorCall& call, std::string_view name,
                        const Positions& given) {
    const auto found = call.attributes.find(name);
    const auto* subgraph =
        found == call.attributes.end() ? nullptr : std::get_if<ir::Subgraph>(&found->second);
    if (subgraph == nullptr) return {};  // Lowering will refuse it.
    Positions inputs(given.begin(), given.lower_bound(call.own_inputs));
    Index input = std::ssize(subgraph->graph->inputs) - std::ssize(subgraph->captures);
    for (const int position : subgraph->captures) {
      if (given.contains(position)) inputs.insert(input);
      ++input;
    }
    return follow(*subgraph->graph, inputs);
  }

  static bool is_minus_one(const Tensor* tensor) {
    return tensor != nullptr && kind_of(tensor->dtype()) == 'i' && product(tensor->shape()) == 1 &&
           std::ranges::count(tensor->bytes(), std::byte{0xFF}) == std::ssize(tensor->bytes());
  }
};

}  // namespace

SequenceUse use_of_carried(const ir::Graph& body, int carried) {
  AppendFollower follower;
  const bool comes_back =
      follower.follow(body, {2 + carried}) == AppendFollower::Positions{1 + carried};
  return comes_back ? follower.use : SequenceUse::kAny;
}

}  // namespace rondel::ops
