#include "cuda/split_net.h"

#include <algorithm>
#include <map>

#include "cuda/layers.h"
#include "cuda/translate.h"

namespace rondel::cuda {
namespace {

using ir::Flow;
using ir::ValueId;

class NetSplitter {
 public:
  NetSplitter(ir::Graph& outer, const ir::Node& node)
      : outer_(outer),
        node_(node),
        net_(*node.as<ir::StepNet>()),
        body_(net_.body),
        round_of_(body_.values.size(), -1) {
    for (int input = 0, output = 0; input < std::ssize(body_.inputs); ++input) {
      if (net_.input_flows[input] != Flow::kState) continue;
      while (net_.output_flows[output] != Flow::kState) ++output;
      states_.push_back({input, output++});
    }
  }

  std::vector<ir::Node> run(FunctionRef<bool(const ir::Node&)> supports) && {
    assign_rounds(supports);
    if (pieces_.size() < 2) return {node_};
    for (const auto& [input, output] : states_) {
      Piece& piece = pieces_[round_of_[body_.inputs[input]]];
      add_input(piece, body_.inputs[input], Flow::kState, node_.inputs[input]);
    }
    for (const ir::Node& inner : body_.nodes) {
      Piece& piece = pieces_[round_of_[inner.outputs[0]]];
      ir::Node copy = inner;
      copy.rename_values([&](ValueId value) { return value_in(piece, value); });
      piece.net->body.nodes.push_back(std::move(copy));
    }
    for (const auto& [input, output] : states_) add_output(round_of_[body_.inputs[input]], output);
    for (int output = 0; output < std::ssize(body_.outputs); ++output) {
      const int round = round_of_[body_.outputs[output]];
      if (net_.output_flows[output] != Flow::kState)
        add_output(round < 0 ? pieces_.begin()->first : round, output);
    }
    if (crossing_bytes_ > kMaxOperandBytes / net_.steps) return {node_};

    std::vector<ir::Node> nodes;
    for (auto& [round, piece] : pieces_) {
      piece.net->steps = net_.steps;
      piece.net->max_steps_in_flight = net_.max_steps_in_flight;
      nodes.push_back({node_.label, std::move(piece.net), std::move(piece.inputs),
                       std::move(piece.outputs), node_.annotation});
    }
    return nodes;
  }

 private:
  struct State {
    int input;
    int output;
  };
  struct Piece {
    std::shared_ptr<ir::StepNet> net = std::make_shared<ir::StepNet>();
    ir::Values inputs;  // In the outer graph, as are the outputs.
    ir::Values outputs;
    std::map<ValueId, ValueId> renamed;
  };

  // The values are the buffers. The operators are a link for each state, and then the nodes.
  [[nodiscard]] sched::NetSpec spec() const {
    sched::NetSpec spec{std::vector(body_.values.size(), sched::Storage::kPerStep), {}};
    for (const auto& [input, output] : states_) {
      spec.operators.push_back({.reads = {{body_.outputs[output], -1}},
                                .writes = {{body_.inputs[input]}},
                                .is_link = true});
    }
    for (const ir::Node& inner : body_.nodes) {
      sched::OperatorSpec& op = spec.operators.emplace_back();
      for (const ValueId value : inner.inputs) op.reads.push_back({value});
      for (const ValueId value : inner.outputs) op.writes.push_back({value});
    }
    return spec;
  }

  // Even rounds are the CPU's and odd ones the device's. A stage takes the first that it can.
  void assign_rounds(FunctionRef<bool(const ir::Node&)> supports) {
    const sched::NetSpec net = spec();
    const StageGraph graph(net);
    std::vector<int> rounds;
    for (const sched::Stage& stage : graph.stages) {
      int round = 0;
      for (const int parent : graph.parents[rounds.size()]) round = std::max(round, rounds[parent]);
      const bool is_supported = std::ranges::all_of(
          stage.ops, [&](int op) { return supports(body_.nodes[op - states_.size()]); });
      if ((round % 2 == 1) != is_supported) ++round;
      rounds.push_back(round);
      pieces_.try_emplace(round);
      stage.for_each_operator([&](int op) {
        for (const sched::Access& written : net.operators[op].writes)
          round_of_[written.buffer] = round;
      });
    }
  }

  ValueId add_input(Piece& piece, ValueId value, Flow flow, ValueId outer) const {
    piece.inputs.push_back(outer);
    return piece.renamed[value] = piece.net->add_input(body_.type(value), flow);
  }

  void add_output(int round, int output) {
    Piece& piece = pieces_[round];
    piece.net->add_output(value_in(piece, body_.outputs[output]), net_.output_flows[output]);
    piece.outputs.push_back(node_.outputs[output]);
  }

  // The sequence of an earlier piece's value, in the order of the steps.
  ValueId sequence_of(ValueId value) {
    const auto [entry, is_new] = sequences_.try_emplace(value);
    if (is_new) {
      const TensorType& row = body_.type(value);
      Piece& source = pieces_[round_of_[value]];
      entry->second = outer_.add_value({row.dtype, {net_.steps, row.elements()}});
      source.net->add_output(source.renamed.at(value), Flow::kForward);
      source.outputs.push_back(entry->second);
      crossing_bytes_ += row.bytes();
    }
    return entry->second;
  }

  ValueId value_in(Piece& piece, ValueId value) {
    if (const auto found = piece.renamed.find(value); found != piece.renamed.end())
      return found->second;
    if (const Tensor* constant = body_.constant(value))
      return piece.renamed[value] = piece.net->body.add_constant(*constant);
    if (round_of_[value] < 0) {
      const auto port = std::ranges::find(body_.inputs, value) - body_.inputs.begin();
      return add_input(piece, value, net_.input_flows[port], node_.inputs[port]);
    }
    if (&pieces_[round_of_[value]] != &piece)
      return add_input(piece, value, Flow::kForward, sequence_of(value));
    return piece.renamed[value] = piece.net->body.add_value(body_.type(value));
  }

  ir::Graph& outer_;
  const ir::Node& node_;
  const ir::StepNet& net_;
  const ir::Graph& body_;
  std::vector<State> states_;
  std::vector<int> round_of_;  // For each value. -1 for a constant, or an input that is no state.
  std::map<int, Piece> pieces_;
  std::map<ValueId, ValueId> sequences_;
  Index crossing_bytes_ = 0;  // Of one step.
};

}  // namespace

std::vector<ir::Node> split_net(ir::Graph& outer, const ir::Node& node,
                                FunctionRef<bool(const ir::Node&)> supports) {
  return NetSplitter(outer, node).run(supports);
}

}  // namespace rondel::cuda
