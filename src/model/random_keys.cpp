#include "model/random_keys.h"

#include <algorithm>
#include <memory>
#include <string>
#include <unordered_set>
#include <utility>
#include <variant>
#include <vector>

#include "ir/random_keys.h"
#include "model/nodes.h"
#include "onnx/ops/tensor/random_operators.h"

namespace rondel::model {
namespace {

bool is_unset(const Tensor* flag) {
  return flag != nullptr &&
         std::ranges::count(flag->bytes(), std::byte{0}) == std::ssize(flag->bytes());
}

// The graph's own nodes that may draw. Exporters leave many a Dropout whose training mode is a
// constant false.
std::vector<bool> drawing_nodes(const ir::Graph& graph) {
  std::unordered_set<ir::ValueId> falsehoods;
  std::vector<bool> draws;
  for (const ir::Node& node : graph.nodes) {
    const ir::OperatorCall& call = call_of(node);
    if (call.name == "Constant" && call.attributes.size() == 1 && node.outputs.size() == 1) {
      const auto* value = std::get_if<Tensor>(&call.attributes.begin()->second);
      if (value != nullptr && value->dtype() == DType::kBool && is_unset(value))
        falsehoods.insert(node.outputs[0]);
    }
    const bool may_train = call.name == "Dropout" && call.own_inputs > 2 &&
                           node.inputs[2] != ir::kAbsent && !falsehoods.contains(node.inputs[2]) &&
                           !is_unset(graph.constant(node.inputs[2]));
    draws.push_back(!call.lowering && (may_train || ops::always_draws(call.name)));
  }
  return draws;
}

bool draws_within(const ir::Node& node);

bool draws_anywhere(const ir::Graph& graph) {
  const std::vector<bool> draws = drawing_nodes(graph);
  return std::count(draws.begin(), draws.end(), true) > 0 ||
         std::ranges::any_of(graph.nodes, draws_within);
}

bool draws_within(const ir::Node& node) {
  return std::ranges::any_of(call_of(node).attributes, [](const auto& entry) {
    const auto* subgraph = std::get_if<ir::Subgraph>(&entry.second);
    return subgraph != nullptr && draws_anywhere(*subgraph->graph);
  });
}

// Inside a loop, the key's first word is that of outside times a large odd number, plus the pass's.
class KeyThreader {
 public:
  void thread(ir::Graph& graph, ir::ValueId key) {
    const std::vector<bool> draws = drawing_nodes(graph);
    std::vector<ir::Node> nodes = std::exchange(graph.nodes, {});
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (draws[i]) give_key(nodes[i], key);
      if (draws_within(nodes[i])) enter(graph, nodes[i], key);
      graph.nodes.push_back(std::move(nodes[i]));
    }
  }

 private:
  static constexpr Index kPassesApart = 0x5851F42D4C957F2D;

  static ir::ValueId words(ir::Graph& graph, Index first, Index second) {
    return graph.add_constant(Tensor::copy_of<Index>({ir::RandomKeys::kWords}, {first, second}));
  }

  // A node that the graph's own may follow.
  static ir::ValueId compute(ir::Graph& graph, const char* type, ir::ValueId x, ir::ValueId y,
                             std::size_t place) {
    const auto call = std::make_shared<ir::OperatorCall>();
    call->name = type;
    call->node_name = "random key";
    call->opset = ops::kNewestOpset;
    call->own_inputs = 2;
    const ir::ValueId result = graph.add_value();
    graph.nodes.insert(graph.nodes.begin() + static_cast<Index>(place),
                       {call->label(), call, {x, y}, {result}});
    return result;
  }

  void give_key(ir::Node& node, ir::ValueId key) {
    ir::OperatorCall& call = edit_call(node);
    if (call.own_inputs > ops::kRandomKeyInput) {
      fail(ErrorCode::kInvalidModel, "{}: expected at most {} inputs, got {}", node.label,
           ops::kRandomKeyInput, call.own_inputs);
    }
    ir::Values added(ops::kRandomKeyInput - call.own_inputs, ir::kAbsent);
    added.push_back(key);
    node.inputs.insert(node.inputs.begin() + call.own_inputs, added.begin(), added.end());
    call.own_inputs = ops::kRandomKeyInput + 1;
    call.attributes[std::string(ops::kDrawAttribute)] = draws_++;
  }

  void enter(ir::Graph& graph, ir::Node& node, ir::ValueId key) {
    ir::OperatorCall& call = edit_call(node);
    if (call.name != "If")
      key = compute(graph, "Mul", key, words(graph, kPassesApart, 1), graph.nodes.size());
    for (auto& entry : call.attributes) {
      auto* subgraph = std::get_if<ir::Subgraph>(&entry.second);
      if (subgraph == nullptr) continue;
      const auto body = std::make_shared<ir::Graph>(*subgraph->graph);
      thread(*body, call.name == "Scan" ? carry(graph, node, call, *subgraph, *body, key)
                                        : capture(node, call, *subgraph, *body, key));
      subgraph->graph = body;
    }
  }

  // A Loop's body gets the number of its pass first, and that of a step net built by hand last.
  static ir::ValueId capture(ir::Node& node, const ir::OperatorCall& call, ir::Subgraph& subgraph,
                             ir::Graph& body, ir::ValueId key) {
    const std::size_t parameters = body.inputs.size() - subgraph.captures.size();
    const auto place = node.inputs.insert(node.inputs.end() - (call.has_selector ? 1 : 0), key);
    subgraph.captures.push_back(static_cast<int>(place - node.inputs.begin()));
    const ir::ValueId inner = body.add_input();
    if (call.name == "If" || parameters == 0) return inner;
    const ir::ValueId pass = body.inputs[call.name == "Loop" ? 0 : parameters - 1];
    return compute(body, "Add", inner, compute(body, "Mul", pass, words(body, 1, 0), 0), 1);
  }

  // A Scan does not count its steps, so the key becomes its first state.
  static ir::ValueId carry(ir::Graph& graph, ir::Node& node, ir::OperatorCall& call,
                           ir::Subgraph& subgraph, ir::Graph& body, ir::ValueId key) {
    if (call.opset < 9)
      fail(ErrorCode::kUnsupported, "{}: random numbers in a Scan need opset 9", node.label);
    node.inputs.insert(node.inputs.begin(), key);
    node.outputs.insert(node.outputs.begin(), graph.add_value());
    ++call.own_inputs;
    for (int& position : subgraph.captures) ++position;
    const ir::ValueId inner = body.add_value();
    body.inputs.insert(body.inputs.begin(), inner);
    body.outputs.insert(body.outputs.begin(), compute(body, "Add", inner, words(body, 1, 0), 0));
    return inner;
  }

  Index draws_ = 0;
};

}  // namespace

void add_random_key(ir::Model& model, std::optional<std::uint64_t> seed) {
  if (!draws_anywhere(model.graph)) return;
  model.random_keys = std::make_shared<ir::RandomKeys>(static_cast<int>(model.inputs.size()), seed);
  model.inputs.push_back({"rondel.random_key", DType::kInt64, {{{ir::RandomKeys::kWords}}}});
  model.defaults.emplace_back(Tensor::zeros(DType::kInt64, {ir::RandomKeys::kWords}));
  KeyThreader().thread(model.graph, model.graph.add_input());
}

}  // namespace rondel::model
