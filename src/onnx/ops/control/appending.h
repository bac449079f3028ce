#pragma once

#include <cstdint>

#include "ir/graph.h"

namespace rondel::ops {

enum class SequenceUse : std::uint8_t {
  kAppend,         // It is appended to and measured, and nothing else.
  kAppendAndLast,  // Its last item is read too.
  kAny,
};

// What an imported Loop body, with the Ifs and Loops inside it, does to the sequence that is its
// carried value of that number.
[[nodiscard]] SequenceUse use_of_carried(const ir::Graph& body, int carried);

}  // namespace rondel::ops
