#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rondel {

// How a node's work is divided into tasks. No scheme changes a bit of the result. They apply to
// MatMul, Gemm, RNN, GRU and LSTM, and override the planner's own choice for that node.
enum class Scheme : std::uint8_t {
  kNone,
  kSplitByBatch,   // The batch's rows become `count` tasks.
  kSplitByLength,  // The timesteps become `count` tasks, balanced by `length`. Not for a
                   // recurrence.
  kShard,          // Each row goes to the one of `count` tasks that its value in `key` hashes to.
  kShardByNumber,  // The output units, and their weights, become `count` tasks.
};

// From "none", "split_by_batch", "split_by_length", "shard" or "shard_by_number". Throws Error for
// any other name.
[[nodiscard]] Scheme scheme_from_name(std::string_view name);
[[nodiscard]] std::string_view name_of(Scheme scheme) noexcept;

enum class DeviceType : std::uint8_t { kCpu, kCuda, kBackend };

struct Annotation {
  // "cpu", "cuda:N" or a back end's name. Empty leaves it to the session.
  std::string device{};
  Scheme scheme = Scheme::kNone;
  int count = 0;  // Of tasks: 1 to 64, or 0 for one a thread.
  // Names of integer tensors in the node's own graph, with an element for each row of the batch.
  std::string key{};
  std::string length{};  // Optional.
  // Which axis of a product's first input is divided. The default is the layout of ONNX's recurrent
  // operators: [time, batch, features], or [batch, features].
  std::optional<int> axis{};
  // A path such as {"encoder", "layer0"}, by which pictures cluster the nodes.
  std::vector<std::string> components{};
  // Of the node's weights on the CPU: "fp32", "f16", "bf16", "int16" or "int8". Empty leaves it to
  // the session. The second is for a recurrent layer's R. Both are saved with the model.
  std::string precision{};
  std::string recurrent_precision{};

  // It follows from `device`, so the two cannot disagree.
  [[nodiscard]] DeviceType device_type() const noexcept;
  bool operator==(const Annotation&) const = default;
};

}  // namespace rondel
