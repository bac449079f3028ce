// A stream's state as bytes. docs/streams.md has the format, which every later release must read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "rondel/tensor.h"

namespace rondel::runtime {

struct Snapshot {
  struct State {
    std::string input;
    std::string output;
    Tensor value;
  };

  std::uint64_t fingerprint = 0;
  std::vector<State> states;  // None before the first push.
};

[[nodiscard]] std::vector<std::byte> write_snapshot(const Snapshot& snapshot);
// Throws Error, with kInvalidSnapshot, for anything but a whole snapshot. It allocates no more than
// a small multiple of what it is given.
[[nodiscard]] Snapshot read_snapshot(std::span<const std::byte> bytes);

}  // namespace rondel::runtime
