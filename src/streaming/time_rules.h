// What one node does with time. It is lowered for two lengths of the sequence, so the axis of a
// value that runs along time is the one whose extent differs.
#pragma once

#include <array>
#include <optional>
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
  Index sequences = 1;
  Index unsettled = 0;               // The items at the end that later input would change.
  const ir::Node* origin = nullptr;  // What made those, or a kLatest value.
};

// One node lowered in a graph of its own.
struct SampledNode {
  ops::Builder b;
  ir::Values inputs{};
  ir::Values outputs{};
};

// Thrown, in place of an Error, for a model that is sound but cannot be streamed along that axis.
struct NotStreamable {
  std::string cause;
};

[[noreturn]] void refuse_looking_ahead(const ir::Node& origin);

struct TimeVerdict {
  std::vector<TimeRole> outputs;
  std::optional<StreamingRule> carrier{};  // Empty if the node works on a chunk as it is.
  bool is_recurrent = false;
};

// `inputs` has a role for each of the node's. Throws NotStreamable.
[[nodiscard]] TimeVerdict judge_node(const ir::Node& node, const std::vector<TimeRole>& inputs,
                                     std::array<SampledNode, 2>& samples);

}  // namespace rondel::runtime
