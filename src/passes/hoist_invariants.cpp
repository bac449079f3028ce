#include <map>
#include <utility>

#include "ir/step_net.h"
#include "passes/passes.h"
#include "primitives/movement.h"
#include "primitives/prepacked.h"

namespace rondel::passes {
namespace {

using ir::Flow;
using ir::Graph;
using ir::Node;
using ir::ValueId;

class Hoister {
 public:
  // What leaves the net goes to the end of the outer graph's nodes.
  Hoister(Graph& outer, const ir::StepNet& net, const ops::Target* target)
      : outer_(outer),
        net_(std::make_shared<ir::StepNet>(net)),
        body_(net_->body),
        target_(target) {}

  void rewrite(Node& loop) && {
    hoist_invariants(body_, target_);
    const ir::Values inputs = std::exchange(body_.inputs, {});
    const ir::Values sources = std::exchange(loop.inputs, {});
    const std::vector<Flow> flows = std::exchange(net_->input_flows, {});
    const auto add_input = [&](ValueId inner, ValueId source, Flow flow) {
      body_.inputs.push_back(inner);
      loop.inputs.push_back(source);
      net_->input_flows.push_back(flow);
    };
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (flows[i] != Flow::kInvariant) {
        add_input(inputs[i], sources[i], flows[i]);
      } else {
        outside_[inputs[i]] = sources[i];
      }
    }
    for (Node& node : std::exchange(body_.nodes, {})) {
      if (is_invariant(node)) {
        move_out(std::move(node));
        continue;
      }
      if (target_ != nullptr) pack_outside(node);
      body_.nodes.push_back(std::move(node));
    }
    const std::vector<bool> used = used_values(body_);
    for (const auto& [inner, source] : outside_) {
      if (used[inner]) add_input(inner, source, Flow::kInvariant);
    }
    loop.operation = std::move(net_);
  }

 private:
  [[nodiscard]] bool is_invariant(const Node& node) const {
    const auto* primitive = node.as<ops::Primitive>();
    return primitive != nullptr && primitive->is_foldable() && !node.inputs.empty() &&
           std::ranges::all_of(node.inputs, [&](ValueId value) {
             return outside_.contains(value) || body_.constant(value) != nullptr;
           });
  }

  void move_out(Node node) {
    for (ValueId& input : node.inputs) {
      const Tensor* tensor = body_.constant(input);
      input = tensor != nullptr ? outer_.add_constant(*tensor) : shaped_outside(input, node.label);
    }
    for (ValueId& output : node.outputs) {
      const ValueId inner = output;
      output = outside_[inner] = outer_.add_value(body_.symbolic_type(inner));
    }
    outer_.nodes.push_back(std::move(node));
  }

  // A net's input need agree with its source only in size.
  ValueId shaped_outside(ValueId inner, const std::string& label) {
    ValueId& source = outside_[inner];
    if (outer_.symbolic_type(source) == body_.symbolic_type(inner)) return source;
    const ValueId shaped = outer_.add_value(body_.symbolic_type(inner));
    outer_.nodes.push_back({label, std::make_shared<ops::Reshape>(), {source}, {shaped}});
    return source = shaped;
  }

  void pack_outside(Node& node) {
    const auto packed = std::make_shared<ops::Prepacked>();
    packed->primitive = std::dynamic_pointer_cast<const ops::Primitive>(node.operation);
    if (!packed->primitive) return;
    packed->outputs = node.outputs.size();
    for (const auto& [input, layout] : packed->primitive->packings({body_, node}, *target_)) {
      ValueId& weights = node.inputs[input];
      if (!outside_.contains(weights) || body_.symbols(weights) != 0) continue;
      packed->inputs.push_back(input);
      packed->types.push_back(body_.type(weights));
      const auto pack = std::make_shared<ops::Pack>(layout);
      const ValueId result = body_.add_value(pack->output_type(*target_));
      move_out({node.label, pack, {std::exchange(weights, result)}, {result}});
    }
    if (!packed->inputs.empty()) node.operation = packed;
  }

  Graph& outer_;
  std::shared_ptr<ir::StepNet> net_;
  Graph& body_;
  const ops::Target* target_;
  std::map<ValueId, ValueId> outside_;  // From the body's invariants to their values outside.
};

// A net of no steps must not do their work, which could fail.
bool may_have_invariants(const ir::StepNet& net) {
  const auto has_body = [](const Node& node) { return node.as<ops::Primitive>() == nullptr; };
  return net.length() > 0 && (std::ranges::count(net.input_flows, Flow::kInvariant) > 0 ||
                              std::ranges::any_of(net.body.nodes, has_body));
}

}  // namespace

void hoist_invariants(Graph& lowered, const ops::Target* packs_for) {
  for (Node& node : std::exchange(lowered.nodes, {})) {
    if (const auto* net = node.as<ir::StepNet>()) {
      if (may_have_invariants(*net)) Hoister(lowered, *net, packs_for).rewrite(node);
    } else if (const auto* old = node.as<ir::Branches>()) {
      const auto branches = std::make_shared<ir::Branches>(*old);
      hoist_invariants(branches->if_true, packs_for);
      hoist_invariants(branches->if_false, packs_for);
      node.operation = branches;
    }
    lowered.nodes.push_back(std::move(node));
  }
}

}  // namespace rondel::passes
