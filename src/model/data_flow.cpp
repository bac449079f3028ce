#include "model/data_flow.h"

#include <span>
#include <utility>
#include <variant>

#include "model/nodes.h"

namespace rondel::model {
namespace {

ir::Values renumbered(ir::Values values, ir::ValueId first) {
  for (ir::ValueId& value : values) value = value == ir::kAbsent ? value : value + first;
  return values;
}

// Calls expand(value) once for each value that is put on `pending`, and returns them all.
template <class Expand>
DataFlow::Marks search_values(std::size_t count, ir::Values& pending, const Expand& expand) {
  DataFlow::Marks marks(count, false);
  while (!pending.empty()) {
    const ir::ValueId value = pending.back();
    pending.pop_back();
    if (value == ir::kAbsent || marks[value]) continue;
    marks[value] = true;
    expand(value);
  }
  return marks;
}

}  // namespace

ir::ValueId DataFlow::add_graph(const ir::Graph& graph) {
  const auto first = static_cast<ir::ValueId>(values_.size());
  for (const ir::Value& value : graph.values) values_.push_back(&value);
  producers_.resize(values_.size());
  uses_.resize(values_.size());
  for (const ir::Node& node : graph.nodes) {
    Step step{&call_of(node), renumbered(node.inputs, first), renumbered(node.outputs, first)};
    bool has_subgraph = false;
    for (const auto& entry : step.call->attributes) {
      const auto* subgraph = std::get_if<ir::Subgraph>(&entry.second);
      if (subgraph != nullptr) add_subgraph(step, *subgraph);
      has_subgraph |= subgraph != nullptr;
    }
    step.inputs.resize(step.call->own_inputs);
    if (!has_subgraph) add_step(std::move(step));
  }
  return first;
}

void DataFlow::add_subgraph(const Step& node, const ir::Subgraph& subgraph) {
  const ir::ValueId first = add_graph(*subgraph.graph);
  ir::Values inputs = renumbered(subgraph.graph->inputs, first);
  const ir::Values outputs = renumbered(subgraph.graph->outputs, first);
  const std::size_t parameters = inputs.size() - subgraph.captures.size();
  for (std::size_t i = 0; i < subgraph.captures.size(); ++i)
    add_step({nullptr, {node.inputs[subgraph.captures[i]]}, {inputs[parameters + i]}});
  inputs.resize(parameters);

  // Pairs them off by position. A malformed node has too few of some, which lowering reports.
  const auto link = [&](const ir::Values& from, Index from_first, const ir::Values& to,
                        Index to_first, Index count) {
    count = std::min({count, std::ssize(from) - from_first, std::ssize(to) - to_first});
    for (Index i = 0; i < count; ++i)
      add_step({nullptr, {from[from_first + i]}, {to[to_first + i]}});
  };
  const bool is_loop = node.is({"Loop"});
  const Index given = node.call->own_inputs;
  const Index first_given = is_loop ? 2 : static_cast<Index>(node.call->opset < 9);
  const Index first_state = is_loop ? 2 : 0;
  const Index first_result = is_loop ? 1 : 0;
  link(outputs, first_result, node.outputs, 0, std::ssize(outputs));
  if (node.is({"If"})) return;
  link(node.inputs, first_given, inputs, first_state, given - first_given);
  // A step net that was built by hand does not say how many states it has, so any input may be one.
  Index states = given - first_given;
  if (const auto found = node.call->attributes.find("num_scan_inputs");
      found != node.call->attributes.end() && std::holds_alternative<Index>(found->second)) {
    states -= std::clamp<Index>(std::get<Index>(found->second), 0, given);
  }
  link(outputs, first_result, inputs, first_state, states);
  for (Index i = 0; i < states; ++i) initial_states_.push_back(node.inputs[first_given + i]);
}

void DataFlow::add_step(Step step) {
  const int index = static_cast<int>(steps_.size());
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    if (step.inputs[i] != ir::kAbsent) uses_[step.inputs[i]].push_back({index, i});
  }
  for (const ir::ValueId output : step.outputs) {
    if (output != ir::kAbsent) producers_[output].push_back(index);
  }
  steps_.push_back(std::move(step));
}

const DataFlow::Step* DataFlow::producer(ir::ValueId value) const {
  return value == ir::kAbsent || producers_[value].empty() ? nullptr
                                                           : &steps_[producers_[value][0]];
}

ir::Values DataFlow::inputs_where(InputTest test) const {
  ir::Values found;
  for (const Step& step : steps_) {
    for (int i = 0; i < std::ssize(step.inputs); ++i) {
      if (step.inputs[i] != ir::kAbsent && test(step, i)) found.push_back(step.inputs[i]);
    }
  }
  return found;
}

DataFlow::Marks DataFlow::downstream(ir::Values starts, InputTest passes) const {
  Marks is_done(steps_.size(), false);
  return search_values(values_.size(), starts, [&](ir::ValueId value) {
    for (const auto& [index, input] : uses_[value]) {
      if (is_done[index] || !passes(steps_[index], input)) continue;
      is_done[index] = true;
      starts.insert(starts.end(), steps_[index].outputs.begin(), steps_[index].outputs.end());
    }
  });
}

DataFlow::Marks DataFlow::upstream(ir::Values starts, InputTest passes) const {
  Marks is_done(steps_.size(), false);
  return search_values(values_.size(), starts, [&](ir::ValueId value) {
    for (const int index : producers_[value]) {
      if (is_done[index]) continue;
      is_done[index] = true;
      for (int i = 0; i < std::ssize(steps_[index].inputs); ++i) {
        if (passes(steps_[index], i)) starts.push_back(steps_[index].inputs[i]);
      }
    }
  });
}

}  // namespace rondel::model
