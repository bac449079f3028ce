#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "rondel/buffer.h"
#include "rondel/run_options.h"
#include "rondel/tensor.h"
#include "rondel/tensor_info.h"

namespace rondel {

namespace runtime {
class StreamCore;
}

// For each state input, by name, the output that feeds it on the next call.
using StatePairs = std::map<std::string, std::string>;
// For inputs or outputs by name, the axis along which time runs.
using TimeAxes = std::map<std::string, std::int64_t>;

// One signal's way through a model. It keeps the model alive; use it from one thread at a time. A
// call that throws Error leaves the state as it was. A copy goes on independently from the same
// state. One that was moved from may only be assigned to or destroyed.
class Stream {
 public:
  Stream(const Stream& other);
  Stream& operator=(const Stream& other);
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  // Takes the inputs that are not state, and returns the outputs that are not.
  NamedTensors push(const NamedTensors& feeds, const RunOptions& options = {});
  // Many pushes, stacked on a new leading axis, as are the outputs. The model becomes one step net
  // over the frames, so work without state is batched and the rest overlaps.
  NamedTensors push_many(const NamedTensors& stacked_feeds, const RunOptions& options = {});

  // Makes the plans and the memory that pushes of feeds like these need, and keeps them for this
  // stream alone. The state does not advance. Returns the types of the next push's outputs.
  std::map<std::string, TensorType> prepare(std::span<const InputBuffer> feeds);
  // A push that writes the outputs that are listed, which must have exactly their types. They may
  // overlap the feeds. After prepare(), in a session of one thread, it makes no allocation, takes
  // no lock and makes no system call, unless it fails. The same holds for reset().
  // Strings that it writes are pointers to those of the feeds and of the model.
  void push_into(std::span<const InputBuffer> feeds, std::span<const OutputBuffer> outputs);

  // Back to the start. The next push may have another batch size.
  void reset() noexcept;
  // The state, in the format of docs/streams.md, which any process and later release can restore.
  [[nodiscard]] std::vector<std::byte> snapshot() const;
  // Throws Error, with kInvalidSnapshot, unless it is whole and from a stream like this one.
  void restore(std::span<const std::byte> snapshot);
  // Copies of the states, by their inputs' names. There are none before the first push.
  [[nodiscard]] NamedTensors get_state() const;
  // For a stream with state pairs. Throws Error unless it is given each state, in a type that fits.
  void set_state(const NamedTensors& values);

  // Those that were named or inferred. Empty for a model exported on whole sequences.
  [[nodiscard]] const StatePairs& states() const noexcept;
  // For such a model, the inputs and outputs that run along time. Empty for any other.
  [[nodiscard]] const TimeAxes& time_axes() const noexcept;

 private:
  friend class Session;
  friend class runtime::StreamCore;
  explicit Stream(std::unique_ptr<runtime::StreamCore> core) noexcept;

  std::unique_ptr<runtime::StreamCore> core_;
};

// Pushes feeds[i] to streams[i], for any number of distinct streams of one session, and returns
// each one's outputs. Those whose feeds and states have the same shapes share matrix products. The
// bits are those of separate pushes. If it throws Error, no stream has advanced.
[[nodiscard]] std::vector<NamedTensors> push_streams(std::span<Stream* const> streams,
                                                     std::span<const NamedTensors> feeds,
                                                     const RunOptions& options = {});

}  // namespace rondel
