// What one node does with time. The model is lowered with its length as a symbol, so the axis of a
// value that runs along time is the one whose extent depends on that symbol.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "streaming/streaming_rules.h"

namespace rondel::runtime {

struct TimeRole {
  enum class Kind : std::uint8_t {
    kFixed,   // The same however long the sequence is.
    kLength,  // Computed from its length, as shapes are.
    kTimed,   // An item for each point in time.
    kLatest,  // As of its end, like a recurrence's final state.
  };

  Kind kind = Kind::kFixed;
  Index axis = 0;
  // The axis is this many sequences one after another, as where a batch was merged into it. 0 if
  // the value is the same all along it.
  Dim sequences = 1;
  Index unsettled = 0;               // The items at the end that later input would change.
  const ir::Node* origin = nullptr;  // What made those, or a kLatest value.
  // A fixed value comes from a state input. A timed one starts with items from one.
  bool is_from_state = false;
  Index cached = 0;  // How many of those items no window has used up.
  Index stride = 1;  // The input's items for each of its own.
};

// Thrown, in place of an Error, for a model that is sound but cannot be streamed along that axis.
struct NotStreamable {
  std::string cause;
  bool looks_ahead = false;  // Rather than that the proof could not go on.
};

[[noreturn]] void refuse_looking_ahead(const ir::Node& origin);

// A value of the imported graph, as it was lowered.
struct TracedValue {
  ir::ValueId lowered = ir::kAbsent;
  TimeRole role{};
};

// A node that has just been lowered, with what the proof knows so far.
struct TracedNode {
  const ir::Node& node;
  ops::OpContext& op;
  const std::vector<TracedValue>& values;
  std::span<const ir::Node> primitives;  // What it became.
  ir::Values outputs;                    // As values of op.b.
  std::vector<Guard> guards;             // What lowering it asked of the lengths.
  SymbolSet time;

  [[nodiscard]] TimeRole role(std::size_t input) const {
    return input < node.inputs.size() && node.inputs[input] != ir::kAbsent
               ? values[node.inputs[input]].role
               : TimeRole{};
  }
  [[nodiscard]] bool follows_time(const Dim& dim) const noexcept {
    return (dim.symbols() & time) != 0;
  }
  // Whether it is one of these ONNX operators.
  [[nodiscard]] bool is(std::initializer_list<std::string_view> names) const;
  // The only axis of a lowered value whose extent follows time. Throws NotStreamable.
  [[nodiscard]] Index time_axis(ir::ValueId lowered) const;

  // These throw NotStreamable, naming the node.
  [[noreturn]] void refuse(std::string_view cause, bool looks_ahead = false) const;
  [[noreturn]] void refuse_mixing() const;
  [[noreturn]] void refuse_length() const;
};

struct TimeVerdict {
  std::vector<TimeRole> outputs;
  std::optional<StreamingRule> rule{};  // Empty if the node works on a chunk as it is.
  ir::Values more_inputs{};             // Values of the imported graph that the rule reads too.
  bool is_recurrent = false;
  bool is_exposed = false;  // The model's own state inputs hold all that the rule would keep.
};

// Throws NotStreamable.
[[nodiscard]] TimeVerdict judge_node(const TracedNode& traced);

}  // namespace rondel::runtime
