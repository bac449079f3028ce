#pragma once

#include <string>

#include "ir/model.h"
#include "rondel/stream.h"

namespace rondel::runtime {

struct InferredStates {
  StatePairs pairs;
  std::string
      doubt;  // If not empty, the further pairs that the graph neither proves nor rules out.
};

// An output is the next value of an input if the graph's data flow makes it so. Names only choose
// among the pairs that the graph allows.
[[nodiscard]] InferredStates infer_states(const ir::Model& imported);

}  // namespace rondel::runtime
