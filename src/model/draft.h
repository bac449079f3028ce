// A model while its builders are at work on it.
#pragma once

#include <deque>
#include <map>

#include "ir/model.h"
#include "model/linked_net.h"
#include "rondel/builder.h"

namespace rondel::model {

using ir::ValueId;

// A value of a step net, and the one that stands for it in the graph around.
struct Crossing {
  ValueId inner = ir::kAbsent;
  ValueId outer = ir::kAbsent;
};

struct DraftState {
  Crossing history;         // Inside, the last rows; outside, the initial ones.
  Crossing next;            // Inside, this step's row; outside, the final rows.
  bool is_one_row = false;  // As its user sees it.
};

// The outermost graph, or one step net.
struct DraftScope {
  int parent = -1;
  ir::Graph graph{};
  std::vector<std::pair<int, Annotation>> annotations{};  // By node. Applied once all names exist.
  LinkedNet net{};
  std::vector<DraftState> states{};
  std::vector<Crossing> sequences{};
  std::vector<Crossing> collected{};
  std::map<ValueId, ValueId> captured{};  // Outer to inner.
  ValueId timestep = ir::kAbsent;
};

struct Draft {
  Draft();

  [[nodiscard]] Value handle(int scope, ValueId value) const noexcept {
    return {first_scope_id + scope, value};
  }
  // The value as `scope` sees it, which may mean capturing it. Throws Error if it cannot.
  ValueId resolve(int scope, Value value);
  // Throws Error if the name is taken, in any scope.
  ValueId add_value(int scope, std::string name = {});
  ir::Values add_node(int scope, const std::string& type, ir::Values node_inputs, int output_count,
                      const NodeOptions& options = {});
  [[nodiscard]] ir::Graph finish(int scope) const;

  std::uint64_t first_scope_id;  // No two drafts share ids, so a stranger's value is recognised.
  std::deque<DraftScope> scopes{1};
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::map<std::string, Value> named;
  int names_made = 0;
};

}  // namespace rondel::model
