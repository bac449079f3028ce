// Searches along an imported model's values, through all of its subgraphs at once.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "ir/operator_call.h"

namespace rondel::model {

// Its values are numbered across all the graphs, and the outermost graph's keep their numbers. It
// refers to the graph, which must outlive it.
class DataFlow {
 public:
  // A node without its subgraphs. Where a value enters or leaves a subgraph, there is an Identity.
  struct Step {
    const ir::OperatorCall* call;  // Null for such an Identity.
    ir::Values inputs;
    ir::Values outputs;

    [[nodiscard]] std::string_view type() const {
      return call != nullptr ? std::string_view(call->name) : "Identity";
    }
    [[nodiscard]] bool is(std::initializer_list<std::string_view> types) const {
      return std::ranges::count(types, type()) > 0;
    }
  };
  // Says something of one input of a step, by its position.
  using InputTest = FunctionRef<bool(const Step&, int input)>;
  using Marks = std::vector<bool>;

  explicit DataFlow(const ir::Graph& graph) { add_graph(graph); }

  [[nodiscard]] const std::vector<const ir::Value*>& values() const noexcept { return values_; }
  [[nodiscard]] const std::vector<Step>& steps() const noexcept { return steps_; }
  // What the Loops and Scans start their states from.
  [[nodiscard]] const ir::Values& initial_states() const noexcept { return initial_states_; }
  // Null if there is none.
  [[nodiscard]] const Step* producer(ir::ValueId value) const;

  [[nodiscard]] ir::Values inputs_where(InputTest test) const;
  // `starts`, and the values that they lead to or come from, by way of inputs that `passes`.
  [[nodiscard]] Marks downstream(ir::Values starts, InputTest passes) const;
  [[nodiscard]] Marks upstream(ir::Values starts, InputTest passes) const;

 private:
  struct Use {
    int step;
    int input;
  };

  // Returns the number of the graph's first value.
  ir::ValueId add_graph(const ir::Graph& graph);
  void add_subgraph(const Step& node, const ir::Subgraph& subgraph);
  void add_step(Step step);

  std::vector<const ir::Value*> values_;
  std::vector<Step> steps_;
  std::vector<std::vector<int>> producers_;
  std::vector<std::vector<Use>> uses_;
  ir::Values initial_states_;
};

}  // namespace rondel::model
