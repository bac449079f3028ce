// Random numbers as a function of a key, a salt and each element's place. No generator has a state,
// so neither the order of the work nor the number of threads can change a bit.
#pragma once

#include <cstdint>

#include "primitives/builder.h"

namespace rondel::ops {

enum class Distribution : std::uint8_t {
  kUniform,  // From 0 up to 1.
  kNormal,   // With mean 0 and deviation 1.
};

struct Draw {
  // Two int64: a number that differs in each call and each pass of a loop, and the session's seed.
  ValueId key;
  std::uint64_t salt = 0;     // Tells one node's numbers from another's.
  bool ignores_seed = false;  // The salt is a seed of the node's own.
};

// Of float32.
ValueId random_numbers(Builder& b, Distribution distribution, const Draw& draw, const Shape& shape);

}  // namespace rondel::ops
