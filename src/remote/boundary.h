#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "rondel/remote.h"

namespace rondel::remote {

// A tensor that goes to a replica, or comes back.
struct Crossing {
  std::string name;     // The served model's.
  std::size_t operand;  // Among the part's inputs or outputs.
  TensorType type;
  std::optional<int> axis{};  // Along which its rows are dealt out, if they are.
};

// What a part's calls send and expect.
struct Boundary {
  // Throws Error if the part, or its `shard` annotation, does not suit a remote call.
  Boundary(const Model& part, const RemoteOptions& options);

  std::vector<Crossing> inputs;
  std::vector<Crossing> outputs;
  // Under `shard`, one of these is set.
  std::optional<std::size_t> key_operand;
  std::optional<Tensor> constant_key;
};

}  // namespace rondel::remote
