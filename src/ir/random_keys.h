// A model that draws random numbers becomes a pure function of one more input, the key, which each
// call supplies. So a value that is computed twice, for a probe or from a checkpoint, comes out the
// same.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>

#include "base/integers.h"

namespace rondel::ir {

// Safe to call from many threads. It neither locks nor allocates.
class RandomKeys {
 public:
  static constexpr Index kWords = 2;

  RandomKeys(int key_input, std::optional<std::uint64_t> seed);

  // Fills `keys` with those of the next calls.
  void draw(std::span<Index> keys) noexcept;

  const int input;  // Its place among the model's.

 private:
  std::uint64_t seed_;
  bool is_seeded_;
  std::atomic<Index> calls_{0};
};

}  // namespace rondel::ir
