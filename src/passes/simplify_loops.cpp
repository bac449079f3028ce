#include <algorithm>

#include "ir/operator_call.h"
#include "passes/passes.h"

namespace rondel::passes {
namespace {

using ir::Graph;
using ir::kAbsent;
using ir::Node;
using ir::OperatorCall;
using ir::ValueId;

// Null unless the node is that built-in operator, with that many inputs and one output.
const OperatorCall* plain_call(const Node& node, std::string_view name, std::size_t inputs) {
  const auto* call = node.as<OperatorCall>();
  const bool fits = call->name == name && !call->lowering && node.inputs.size() == inputs &&
                    node.outputs.size() == 1 && std::ranges::count(node.inputs, kAbsent) == 0;
  return fits ? call : nullptr;
}

// Another operator on a node's behalf, with its name and attributes.
Node stand_in(const Node& node, const char* name, ir::Values inputs, ir::Values outputs) {
  auto call = std::make_shared<OperatorCall>();
  call->name = name;
  call->node_name = node.as<OperatorCall>()->node_name;
  call->opset = node.as<OperatorCall>()->opset;
  call->own_inputs = static_cast<int>(inputs.size());
  if (const auto& from = node.as<OperatorCall>()->attributes; from.contains("axis"))
    call->attributes["axis"] = from.at("axis");
  return {node.label, std::move(call), std::move(inputs), std::move(outputs)};
}

class LoopSimplifier {
 public:
  LoopSimplifier(Graph& outer, Node loop, const ir::Subgraph& body)
      : outer_(outer),
        loop_(std::move(loop)),
        call_(std::make_shared<OperatorCall>(*loop_.as<OperatorCall>())),
        body_(std::make_shared<Graph>(*body.graph)),
        edges_(body_->dependencies()),
        returns_(body_->values.size()) {
    for (const ValueId output : body_->outputs) ++returns_[output];
    loop_.outputs.resize(std::max(loop_.outputs.size(), body_->outputs.size() - 1), kAbsent);
  }

  void append_to(std::vector<Node>& nodes) && {
    std::vector<Node> after;
    for (int input = call_->own_inputs - 1; input >= 2; --input) {
      bool is_private = true;
      const ValueId next = behind_identities(body_->outputs[input - 1], is_private);
      if (loop_.inputs[input] == kAbsent) continue;
      if (next == body_->inputs[input]) {
        capture(input, after);
      } else if (is_private) {
        collect_if_appended(input, next, nodes, after);
      }
    }
    ir::Subgraph subgraph{body_, {}};
    for (int i = call_->own_inputs; i < std::ssize(loop_.inputs); ++i)
      subgraph.captures.push_back(i);
    call_->attributes["body"] = std::move(subgraph);
    loop_.operation = call_;
    nodes.push_back(std::move(loop_));
    std::ranges::move(after, std::back_inserter(nodes));
  }

 private:
  [[nodiscard]] Index uses_of(ValueId value) const {
    return std::ssize(edges_.consumers(value)) + returns_[value];
  }

  // Clears `is_private` if anything else sees the value.
  [[nodiscard]] ValueId behind_identities(ValueId value, bool& is_private) const {
    for (;;) {
      is_private &= uses_of(value) == 1;
      if (edges_.producers(value).empty()) return value;
      const Node& node = body_->nodes[edges_.producers(value)[0]];
      if (plain_call(node, "Identity", 1) == nullptr) return value;
      value = node.inputs[0];
    }
  }

  void capture(int input, std::vector<Node>& after) {
    if (const ValueId result = loop_.outputs[input - 2]; result != kAbsent)
      after.push_back(stand_in(loop_, "Identity", {loop_.inputs[input]}, {result}));
    for (ir::Values* inputs : {&loop_.inputs, &body_->inputs})
      std::rotate(inputs->begin() + input, inputs->begin() + input + 1, inputs->end());
    body_->outputs.erase(body_->outputs.begin() + input - 1);
    loop_.outputs.erase(loop_.outputs.begin() + input - 2);
    --call_->own_inputs;
  }

  void collect_if_appended(int input, ValueId next, std::vector<Node>& before,
                           std::vector<Node>& after) {
    if (edges_.producers(next).empty() || uses_of(body_->inputs[input]) != 1) return;
    Node& concat = body_->nodes[edges_.producers(next)[0]];
    if (plain_call(concat, "Concat", 2) == nullptr || concat.inputs[0] != body_->inputs[input] ||
        concat.inputs[1] == concat.inputs[0]) {
      return;
    }
    const ValueId first = outer_.add_value();
    before.push_back(stand_in(concat, "SequenceConstruct", {loop_.inputs[input]}, {first}));
    loop_.inputs[input] = first;
    const ValueId all = outer_.add_value();
    after.push_back(stand_in(concat, "ConcatFromSequence", {all}, {loop_.outputs[input - 2]}));
    loop_.outputs[input - 2] = all;
    concat = stand_in(concat, "SequenceInsert", concat.inputs, concat.outputs);
  }

  Graph& outer_;
  Node loop_;
  std::shared_ptr<OperatorCall> call_;
  std::shared_ptr<Graph> body_;
  DependencyGraph edges_;
  std::vector<int> returns_;
};

// Null unless the node is a Loop whose inputs and outputs fit its body's.
const ir::Subgraph* loop_body(const Node& node) {
  const auto& call = *node.as<OperatorCall>();
  if (call.name != "Loop" || call.lowering || call.attributes.size() != 1 ||
      !call.attributes.contains("body"))
    return nullptr;
  const auto* body = std::get_if<ir::Subgraph>(&call.attributes.at("body"));
  const bool fits = body != nullptr && call.own_inputs > 2 &&
                    node.inputs.size() == body->graph->inputs.size() &&
                    std::ssize(body->captures) + call.own_inputs == std::ssize(node.inputs) &&
                    std::ssize(body->graph->outputs) >= call.own_inputs - 1;
  return fits ? body : nullptr;
}

}  // namespace

void simplify_loops(Graph& imported) {
  if (std::ranges::none_of(imported.nodes, loop_body)) return;
  std::vector<Node> nodes;
  for (Node& node : imported.nodes) {
    if (const ir::Subgraph* body = loop_body(node)) {
      LoopSimplifier(imported, node, *body).append_to(nodes);
    } else {
      nodes.push_back(std::move(node));
    }
  }
  imported.nodes = std::move(nodes);
}

}  // namespace rondel::passes
