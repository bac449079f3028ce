// Every kernel takes a block of steps, and a product makes those its rows. So most nodes need only
// go into a step net that has a step for each stream, and no links. The exceptions are cells, whose
// steps must follow each other, and the nets that hold them: there the streams become rows.
#include "streaming/many_streams.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "ir/step_net.h"
#include "primitives/movement.h"

namespace rondel::runtime {
namespace {

using ir::Flow;
using ir::Graph;
using ir::kAbsent;
using ir::Node;
using ir::StepNet;
using ir::ValueId;
using ir::Values;

class StreamBatcher {
 public:
  // `varies` tells, for each input, whether each stream has its own.
  StreamBatcher(const Graph& single, const std::vector<bool>& varies, Index streams,
                const ops::Target& target)
      : single_(single),
        streams_(streams),
        b_(target),
        wide_(single.values.size(), kAbsent),
        varies_(single.values.size(), false),
        last_reader_(single.values.size(), 0) {
    for (std::size_t i = 0; i < single.inputs.size(); ++i) {
      const ValueId input = single.inputs[i];
      varies_[input] = varies[i];
      wide_[input] = b_.graph().add_input(varies[i] ? wide_type(input) : single.type(input));
    }
    for (const Node& node : single.nodes) {
      for (const ValueId input : node.inputs) last_reader_[input] = &node - single.nodes.data();
    }
    for (const ValueId output : single.outputs) last_reader_[output] = std::ssize(single.nodes);
  }

  Graph run() && {
    for (const Node& node : single_.nodes) add(node);
    close_loop();
    for (const ValueId output : single_.outputs) {
      const ValueId own = spread(output);
      b_.graph().outputs.push_back(own);
    }
    return std::move(b_.graph());
  }

 private:
  [[nodiscard]] TensorType wide_type(ValueId value) const {
    return {single_.type(value).dtype, with_axis(single_.type(value).shape, 0, streams_)};
  }
  [[nodiscard]] bool any_varies(std::span<const ValueId> values) const {
    return std::ranges::any_of(values, [&](ValueId value) { return varies_[value]; });
  }

  ValueId wide(ValueId value) {
    if (wide_[value] == kAbsent) wide_[value] = b_.constant(*single_.constant(value));
    return wide_[value];
  }
  // With the leading axis, even if the streams share it.
  ValueId spread(ValueId value) {
    return varies_[value] ? wide(value) : ops::expand(b_, wide(value), wide_type(value).shape);
  }

  void add(const Node& node) {
    const bool varies = any_varies(node.inputs);
    for (const ValueId output : node.outputs) varies_[output] = varies;
    const auto* net = node.as<StepNet>();
    if (varies && !(net != nullptr ? takes_rows(*net) : takes_rows(node)))
      return loop_.push_back(&node);
    if (varies) close_loop();
    b_.origin = {node.label, node.annotation};
    Values results;
    if (varies) {
      results = net != nullptr ? widen_net(node, *net) : widen_rows(node);
    } else {
      Values inputs;
      std::vector<TensorType> types;
      for (const ValueId input : node.inputs) inputs.push_back(wide(input));
      for (const ValueId output : node.outputs) types.push_back(single_.type(output));
      results = b_.emit(node.operation, std::move(inputs), types);
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      const ValueId output = node.outputs[i];
      wide_[output] = varies ? ops::reshape(b_, results[i], wide_type(output).shape) : results[i];
    }
  }

  [[nodiscard]] ir::AxisUse rows_of(const Node& node) const {
    return node.as<ops::Primitive>()->along({single_, node}, 0, 0);
  }

  // Whether its steps follow each other, and it treats the rows of all that varies apart.
  [[nodiscard]] bool takes_rows(const Node& node) const {
    const auto* primitive = node.as<ops::Primitive>();
    if (primitive == nullptr || !primitive->is_sequential()) return false;
    const ir::AxisUse use = rows_of(node);
    for (std::size_t i = 0; i < use.inputs.size(); ++i) {
      if (use.inputs[i] != 0 && varies_[node.inputs[i]]) return false;
    }
    return use.is_independent();
  }

  Values widen_rows(const Node& node) {
    const ir::AxisUse use = rows_of(node);
    const auto as_rows = [&](ValueId value) {
      const Shape& shape = single_.type(value).shape;
      return with_extent(shape, 0, streams_ * shape[0]);
    };
    Values inputs;
    for (const ValueId input : node.inputs) {
      inputs.push_back(use.inputs[inputs.size()] == 0
                           ? ops::reshape(b_, spread(input), as_rows(input))
                           : wide(input));
    }
    std::vector<TensorType> types;
    for (const ValueId output : node.outputs)
      types.push_back({single_.type(output).dtype, as_rows(output)});
    return b_.emit(node.operation, std::move(inputs), types);
  }

  // Not with a history, whose rows would lie among those of other streams.
  [[nodiscard]] static bool takes_rows(const StepNet& net) {
    const auto state_bytes = [&](const Values& values, const std::vector<Flow>& flows) {
      Index bytes = 0;
      for (std::size_t i = 0; i < values.size(); ++i)
        bytes += flows[i] == Flow::kState ? net.body.type(values[i]).bytes() : 0;
      return bytes;
    };
    const Index bytes = state_bytes(net.body.inputs, net.input_flows);
    return net.steps > 0 && bytes > 0 && bytes == state_bytes(net.body.outputs, net.output_flows);
  }

  ValueId swap_outer_axes(ValueId value, Index outer, Index inner) {
    const Shape shape{outer, inner, b_.type(value).elements() / (outer * inner)};
    return ops::transpose(b_, ops::reshape(b_, value, shape), {1, 0, 2});
  }

  Values widen_net(const Node& node, const StepNet& net) {
    const auto is_sequence = [](Flow flow) {
      return flow == Flow::kForward || flow == Flow::kBackward;
    };
    Values inputs;
    std::vector<bool> varies;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = node.inputs[i];
      const Flow flow = net.input_flows[i];
      varies.push_back(varies_[input] || flow == Flow::kState);
      const ValueId own = varies[i] ? spread(input) : wide(input);
      inputs.push_back(varies[i] && is_sequence(flow) ? swap_outer_axes(own, streams_, net.steps)
                                                      : own);
    }
    auto widened = std::make_shared<StepNet>(net);
    widened->body = StreamBatcher(net.body, varies, streams_, b_.target()).run();
    std::vector<TensorType> types;
    for (const ValueId output : node.outputs) types.push_back(wide_type(output));
    Values results = b_.emit(std::move(widened), std::move(inputs), types);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (is_sequence(net.output_flows[i]))
        results[i] = swap_outer_axes(results[i], net.steps, streams_);
    }
    return results;
  }

  // Emits the nodes that have waited, as one net.
  void close_loop() {
    if (loop_.empty()) return;
    auto net = std::make_shared<StepNet>();
    net->steps = streams_;
    Values inputs;
    std::map<ValueId, ValueId> inside;
    const auto bring_in = [&](ValueId value) {
      if (const Tensor* tensor = single_.constant(value)) return net->body.add_constant(*tensor);
      inputs.push_back(wide(value));
      return net->add_input(single_.type(value),
                            varies_[value] ? Flow::kForward : Flow::kInvariant);
    };
    const Index end = loop_.back() - single_.nodes.data();
    Values given_out;
    std::vector<TensorType> types;
    for (const Node* node : loop_) {
      for (const ValueId input : node->inputs) {
        if (!inside.contains(input)) inside[input] = bring_in(input);
      }
      for (const ValueId output : node->outputs) {
        inside[output] = net->body.add_value(single_.type(output));
        if (last_reader_[output] <= end) continue;
        net->add_output(inside[output], Flow::kForward);
        given_out.push_back(output);
        types.push_back(wide_type(output));
      }
      net->body.nodes.emplace_back(*node).rename_values([&](ValueId v) { return inside[v]; });
    }
    b_.origin = {fmt::format("{} streams", streams_), nullptr};
    const Values results = b_.emit(std::move(net), std::move(inputs), types);
    for (std::size_t i = 0; i < results.size(); ++i) wide_[given_out[i]] = results[i];
    loop_.clear();
  }

  const Graph& single_;
  Index streams_;
  ops::Builder b_;
  Values wide_;  // For each of the single graph's values.
  std::vector<bool> varies_;
  std::vector<Index> last_reader_;  // A node's position.
  std::vector<const Node*> loop_;   // Those that wait for close_loop().
};

}  // namespace

Graph for_many_streams(const Graph& single, Index streams, const ops::Target& target) {
  return StreamBatcher(single, std::vector(single.inputs.size(), true), streams, target).run();
}

}  // namespace rondel::runtime
