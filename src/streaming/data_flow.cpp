#include "streaming/data_flow.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "model/linked_net.h"
#include "model/nodes.h"
#include "onnx/ops/op_table.h"

namespace rondel::runtime {
namespace {

enum class FlowKind : std::uint8_t {
  kOther,
  kShape,
  kMove,
  kJoin,
  kSum,
  kTimes,
  kGate,
  kSquash,
  kProjection,
  kRecurrence
};

struct FlowNode {
  FlowKind kind = FlowKind::kOther;
  std::vector<int> inputs{};  // Those whose elements it reads. -1 for one that was left out.
  std::vector<int> outputs{};
  // For a recurrence: the inputs that start its states, and the output at which the first ends.
  Range states{};
  int first_final = 0;
  bool gives_each_step = false;  // Its first output is its first state after each step.
};

FlowKind flow_kind_of(std::string_view name) {
  const auto among = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, name) > 0;
  };
  if (among({"Shape", "Size", "ConstantOfShape"})) return FlowKind::kShape;
  if (among({"Cast", "DequantizeLinear", "Dropout", "Expand", "Flatten", "Gather", "Identity",
             "Pad", "QuantizeLinear", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose",
             "Unsqueeze", "Where"}))
    return FlowKind::kMove;
  if (among({"Concat", "ScatterElements", "ScatterND"})) return FlowKind::kJoin;
  if (among({"Add", "Sub", "Sum"})) return FlowKind::kSum;
  if (name == "Mul") return FlowKind::kTimes;
  if (among({"Sigmoid", "HardSigmoid"})) return FlowKind::kGate;
  if (among({"Tanh", "LayerNormalization"})) return FlowKind::kSquash;
  return among({"Conv", "Gemm", "MatMul"}) ? FlowKind::kProjection : FlowKind::kOther;
}

class FlowTracer {
 public:
  explicit FlowTracer(const ir::Graph& graph) {
    while (inputs_.size() < graph.inputs.size()) inputs_.push_back(values_++);
    outputs_ = add_graph(graph, inputs_);
    find_traits();
  }

  [[nodiscard]] DataFlow run() const {
    DataFlow flow;
    for (const int input : inputs_) flow.inputs.push_back(paths_from(input));
    for (const int output : outputs_) {
      flow.is_cell_output.push_back((traits_[output] & kCellOutput) != 0);
      flow.is_last.push_back((traits_[output] & kIsReadFurther) == 0);
    }
    return flow;
  }

 private:
  // What a value is, whichever input it comes from.
  enum Trait : std::uint8_t {
    kVaries = 1,
    kIsGate = 2,
    kHasGate = 4,
    kCellState = 8,
    kCellOutput = 16,
    kIsReadFurther = 32
  };

  [[nodiscard]] static bool only_moves(const FlowNode& node) {
    return node.kind == FlowKind::kMove || node.kind == FlowKind::kJoin;
  }

  std::vector<int> add_graph(const ir::Graph& graph, const std::vector<int>& arguments) {
    std::map<ir::ValueId, int> numbers{{ir::kAbsent, -1}};
    for (std::size_t i = 0; i < std::min(arguments.size(), graph.inputs.size()); ++i)
      numbers[graph.inputs[i]] = arguments[i];
    const auto numbered = [&](const ir::Values& values) {
      std::vector<int> all;
      for (const ir::ValueId value : values) {
        const auto [entry, is_new] = numbers.try_emplace(value, values_);
        values_ += is_new ? 1 : 0;
        all.push_back(entry->second);
      }
      return all;
    };
    for (const ir::Node& node : graph.nodes)
      add_node(model::call_of(node), numbered(node.inputs), numbered(node.outputs));
    return numbered(graph.outputs);
  }

  void add_node(const ir::OperatorCall& call, std::vector<int> inputs, std::vector<int> outputs) {
    if (call.name == "If" && !call.lowering) return add_branches(call, inputs, outputs);
    FlowNode node{call.lowering ? FlowKind::kOther : flow_kind_of(call.name), std::move(inputs),
                  std::move(outputs)};
    if (node.kind == FlowKind::kMove && call.name != "Where") node.inputs.resize(1, -1);
    const auto* own = dynamic_cast<const ops::Lowering*>(call.lowering.get());
    const auto sequences = call.attributes.find("num_scan_inputs");
    if (const auto* net = own != nullptr ? own->lower.target<model::LinkedNet>() : nullptr) {
      node.states = {0, std::ssize(net->histories)};
    } else if (call.name == "Scan" && sequences != call.attributes.end() &&
               std::holds_alternative<Index>(sequences->second)) {
      node.states = {call.opset < 9 ? 1 : 0,
                     call.own_inputs -
                         std::clamp<Index>(std::get<Index>(sequences->second), 0, call.own_inputs)};
    } else if (call.name == "Loop") {
      node.states = {2, call.own_inputs};
    } else if (ops::is_recurrent_layer(call.name)) {
      node.states = {5, 7};
      node.first_final = 1;
      node.gives_each_step = true;
    }
    if (node.states.size() > 0) node.kind = FlowKind::kRecurrence;
    nodes_.push_back(std::move(node));
  }

  void add_branches(const ir::OperatorCall& call, const std::vector<int>& inputs,
                    const std::vector<int>& outputs) {
    std::vector<FlowNode> choices;
    choices.reserve(outputs.size());
    for (const int output : outputs) choices.push_back({FlowKind::kMove, {}, {output}});
    for (const auto& attribute : call.attributes) {
      const auto* branch = std::get_if<ir::Subgraph>(&attribute.second);
      if (branch == nullptr) continue;
      std::vector<int> captured;
      for (const int position : branch->captures) captured.push_back(inputs[position]);
      const std::vector<int> results = add_graph(*branch->graph, captured);
      for (std::size_t i = 0; i < std::min(results.size(), choices.size()); ++i)
        choices[i].inputs.push_back(results[i]);
    }
    nodes_.insert(nodes_.end(), choices.begin(), choices.end());
  }

  // The union of the flags that the node's inputs have.
  template <class Flags>
  [[nodiscard]] static unsigned flags_of_inputs(const FlowNode& node, const Flags& flags) {
    unsigned all = 0;
    for (const int input : node.inputs) all |= input >= 0 ? flags[input] : 0U;
    return all;
  }

  // Gives `flag` to every value that one of those which have it was moved from, or is moved to.
  template <class Flags>
  void spread_over_moves(Flags& flags, unsigned flag, bool backwards) const {
    for (Index i = 0; i < std::ssize(nodes_); ++i) {
      const FlowNode& node = nodes_[backwards ? std::ssize(nodes_) - 1 - i : i];
      const auto has_flag = [&](int value) { return value >= 0 && (flags[value] & flag) != 0; };
      if (!only_moves(node) ||
          std::ranges::none_of(backwards ? node.outputs : node.inputs, has_flag))
        continue;
      for (const int value : backwards ? node.inputs : node.outputs) {
        if (value >= 0 && (traits_[value] & kVaries) != 0) flags[value] |= flag;
      }
    }
  }

  void find_traits() {
    traits_.resize(values_);
    for (const int input : inputs_) traits_[input] = kVaries;
    for (const FlowNode& node : nodes_) {
      const unsigned given = node.kind == FlowKind::kShape ? 0 : flags_of_inputs(node, traits_);
      const bool has_one_variable =
          std::ranges::count_if(node.inputs, [&](int v) { return v >= 0 && traits_[v] != 0; }) == 1;
      unsigned own = only_moves(node) ? given : given & kVaries;
      if (node.kind == FlowKind::kGate ||
          (node.kind == FlowKind::kSum && has_one_variable && (given & kIsGate) != 0))
        own |= kIsGate;
      if (node.kind == FlowKind::kTimes && (given & kIsGate) != 0)
        own |= (given & kCellState) != 0 ? kCellOutput : kHasGate;
      if (node.kind == FlowKind::kSum && (given & kHasGate) != 0) own |= kCellState;
      if (node.kind == FlowKind::kSquash) own |= given & kCellState;
      for (const int output : node.outputs) {
        if (output >= 0) traits_[output] = own;
      }
    }
    for (const FlowNode& node : nodes_) {
      for (const int input : node.inputs) {
        if (input >= 0 && !only_moves(node) && node.kind != FlowKind::kShape && traits_[input] != 0)
          traits_[input] |= kIsReadFurther;
      }
    }
    spread_over_moves(traits_, kIsReadFurther, true);
    spread_over_moves(traits_, kIsReadFurther, false);
  }

  [[nodiscard]] unsigned paths_through(const FlowNode& node,
                                       std::vector<std::uint16_t>& paths) const {
    const unsigned given = flags_of_inputs(node, paths) & ~unsigned{kDelayed};
    if (given == 0 || node.kind == FlowKind::kShape) return 0;
    unsigned own = only_moves(node) ? given : unsigned{kAnyPath};
    const bool is_plain = (given & (kMoved | kMapped)) != 0;
    const bool combines = node.kind == FlowKind::kJoin || node.kind == FlowKind::kSum ||
                          node.kind == FlowKind::kTimes;
    bool comes_after = false;
    for (const int input : node.inputs) {
      if (input < 0 || !combines) continue;
      comes_after |= (paths[input] & kMoved) != 0;
      if ((given & kMoved) == 0 || (paths[input] & kAnyPath) != 0 ||
          (traits_[input] & kVaries) == 0)
        continue;
      paths[input] |= kDelayed;
      if (node.kind == FlowKind::kJoin) own |= comes_after ? kWindowFront : kWindowBack;
    }
    if (node.kind == FlowKind::kProjection) return own | ((given & kMoved) != 0 ? kProjected : 0);
    if (node.kind != FlowKind::kOther && node.kind != FlowKind::kRecurrence)
      own |= given & kProjected;
    if (node.kind == FlowKind::kSum)
      own |= (is_plain ? kMapped : 0) | ((given & (kGated | kUpdated)) != 0 ? kUpdated : 0);
    if (node.kind == FlowKind::kTimes && is_plain)
      own |= (flags_of_inputs(node, traits_) & kIsGate) != 0 ? kGated : kMapped;
    return own;
  }

  [[nodiscard]] InputPaths paths_from(int source) const {
    InputPaths found;
    std::vector<std::uint16_t> paths(values_);
    paths[source] = kAnyPath | kMoved;
    for (const FlowNode& node : nodes_) {
      const auto add = [&](Index output, unsigned more) {
        if (output < std::ssize(node.outputs) && node.outputs[output] >= 0)
          paths[node.outputs[output]] |= more;
      };
      const unsigned own = paths_through(node, paths);
      for (Index output = 0; output < std::ssize(node.outputs); ++output) add(output, own);
      for (Index i = 0; i < std::ssize(node.inputs) && node.kind == FlowKind::kRecurrence; ++i) {
        const unsigned given = node.inputs[i] >= 0 ? paths[node.inputs[i]] : 0U;
        const bool is_state = i >= node.states.begin && i < node.states.end;
        found.feeds_recurrence |= !is_state && (given & kAnyPath) != 0;
        // A reset flag often multiplies a state on its way in.
        if (!is_state || (given & (kMoved | kMapped | kFinalState)) == 0) continue;
        found.starts_recurrence |= (given & kMoved) != 0;
        add(node.first_final + i - node.states.begin, kFinalState);
        if (node.gives_each_step && i == node.states.begin) add(0, kEachStep);
      }
    }
    spread_over_moves(paths, kDelayed, true);
    spread_over_moves(paths, kDelayed, false);
    for (const int output : outputs_) found.to_outputs.push_back(paths[output]);
    return found;
  }

  std::vector<FlowNode> nodes_;
  int values_ = 0;
  std::vector<int> inputs_;
  std::vector<int> outputs_;
  std::vector<std::uint8_t> traits_;
};

}  // namespace

DataFlow trace_data_flow(const ir::Graph& graph) { return FlowTracer(graph).run(); }

}  // namespace rondel::runtime
