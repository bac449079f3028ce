#pragma once

#include <map>
#include <memory>
#include <string>

#include "rondel/tensor.h"

namespace rondel {

// For each state input, by name, the output that feeds it on the next call.
using StatePairs = std::map<std::string, std::string>;

// One signal's way through a streaming model. Its state starts at zeros. It keeps the model alive;
// use it from one thread at a time. A push that throws Error leaves the state as it was.
class Stream {
 public:
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  // Takes the inputs that are not state, and returns the outputs that are not.
  NamedTensors push(const NamedTensors& feeds);
  // Many pushes, stacked on a new leading axis, as are the outputs. The model becomes one step net
  // over the frames, so work without state is batched and the rest overlaps.
  NamedTensors push_many(const NamedTensors& stacked_feeds);
  // Back to zeros. The next push may have another batch size.
  void reset() noexcept;

 private:
  friend class Session;
  class Impl;
  explicit Stream(std::unique_ptr<Impl> impl) noexcept;

  std::unique_ptr<Impl> impl_;
};

}  // namespace rondel
