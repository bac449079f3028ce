#include <cmath>
#include <utility>

#include "autodiff/differentiate.h"
#include "primitives/loop.h"

namespace rondel::passes {
namespace {

using ir::Flow;
using ir::Node;
using ir::StepNet;
using ir::ValueId;
using ir::Values;

constexpr Index kShortestSegment =
    32;  // Below this, adding up the weights' gradients would dominate.

bool has_items(Flow flow) { return flow == Flow::kForward || flow == Flow::kBackward; }

class Segmenter {
 public:
  Segmenter(ops::Builder& b, const Node& node, Index length)
      : b_(b), node_(node), net_(*node.as<StepNet>()), operands_(node.inputs), length_(length) {
    b.origin = {node.label, nullptr};
  }

  void emit() && {
    count_steps_outside();
    const Index segments = net_.steps / length_;
    const Index covered = segments * length_;
    std::vector<ops::Port> ports;
    for (const ValueId part : parts_for({0, covered})) {
      const Flow flow = net_.input_flows[ports.size()];
      ports.push_back(
          {has_items(flow) ? reshape(b_, part, {segments, length_, b_.shape(part)[1]}) : part,
           flow});
    }
    const auto segment = [&](ops::Builder& inner, const Values& arguments) {
      std::vector<ops::Port> outputs;
      for (const ValueId value : emit_steps(inner, length_, arguments))
        outputs.push_back({value, net_.output_flows[outputs.size()]});
      return outputs;
    };
    Values results = emit_loop(b_, segments, ports, segment, 1);
    if (b_.graph().constant(results[0]) == nullptr) {
      const auto loop = std::make_shared<StepNet>(*b_.graph().nodes.back().as<StepNet>());
      loop->holds_segments = true;
      b_.graph().nodes.back().operation = loop;
    }
    if (covered < net_.steps) append_rest(results, covered);
    for (std::size_t i = 0; i < results.size(); ++i)
      b_.graph().nodes.push_back(
          {node_.label, std::make_shared<ops::Reshape>(), {results[i]}, {node_.outputs[i]}});
  }

 private:
  // A node without inputs may read its step's number, which each segment would count from 0.
  void count_steps_outside() {
    const auto counter = std::make_shared<StepNet>();
    counter->steps = net_.steps;
    counter->body.values = net_.body.values;
    std::vector<TensorType> types;
    std::erase_if(net_.body.nodes, [&](const Node& node) {
      if (!node.inputs.empty()) return false;
      for (const ValueId output : counter->body.nodes.emplace_back(node).outputs) {
        counter->add_output(output, Flow::kForward);
        net_.body.inputs.push_back(output);
        net_.input_flows.push_back(Flow::kForward);
        const TensorType& type = net_.body.type(output);
        types.push_back({type.dtype, {net_.steps, type.elements()}});
      }
      return true;
    });
    for (const ValueId sequence : b_.emit(counter, {}, types)) operands_.push_back(sequence);
  }

  // The operands for some of the steps. Sequences are [steps, elements].
  Values parts_for(Range steps) {
    Values parts = operands_;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const Flow flow = net_.input_flows[i];
      if (!has_items(flow)) continue;
      const Index row = net_.body.type(net_.body.inputs[i]).elements();
      parts[i] = slice(
          b_, reshape(b_, parts[i], {net_.steps, row}), 0,
          flow == Flow::kForward ? steps : Range{net_.steps - steps.end, net_.steps - steps.begin});
    }
    return parts;
  }

  Values emit_steps(ops::Builder& b, Index steps, const Values& operands) const {
    const auto part = std::make_shared<StepNet>(net_);
    part->steps = steps;
    std::vector<TensorType> types;
    auto state = net_.input_flows.begin();
    for (const Flow flow : net_.output_flows) {
      const TensorType& item = net_.body.type(net_.body.outputs[types.size()]);
      if (has_items(flow)) {
        types.push_back({item.dtype, {steps, item.elements()}});
      } else {
        state = std::find(state, net_.input_flows.end(), Flow::kState);
        types.push_back(b.type(operands[state++ - net_.input_flows.begin()]));
      }
    }
    return b.emit(part, operands, types);
  }

  // The steps that fill no segment are a net of their own.
  void append_rest(Values& results, Index covered) {
    Values operands = parts_for({covered, net_.steps});
    for (std::size_t input = 0, output = 0; input < operands.size(); ++input) {
      if (net_.input_flows[input] != Flow::kState) continue;
      while (net_.output_flows[output] != Flow::kState) ++output;
      operands[input] = results[output++];
    }
    const Values rest = emit_steps(b_, net_.steps - covered, operands);
    for (std::size_t i = 0; i < rest.size(); ++i) {
      const Flow flow = net_.output_flows[i];
      if (!has_items(flow)) {
        results[i] = rest[i];
        continue;
      }
      const ValueId most = reshape(b_, results[i], with_extent(b_.shape(rest[i]), 0, covered));
      results[i] =
          concat(b_, flow == Flow::kForward ? Values{most, rest[i]} : Values{rest[i], most}, 0);
    }
  }

  ops::Builder& b_;
  const Node& node_;
  StepNet net_;
  Values operands_;
  Index length_;
};

}  // namespace

void cut_into_segments(ops::Builder& b) {
  for (Node& node : std::exchange(b.graph().nodes, {})) {
    const auto* net = node.as<StepNet>();
    if (net == nullptr || net->steps < 2 * kShortestSegment) {
      b.graph().nodes.push_back(std::move(node));
      continue;
    }
    Segmenter(b, node, std::max<Index>(kShortestSegment, std::lround(std::sqrt(net->steps))))
        .emit();
  }
}

}  // namespace rondel::passes
