#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "ir/graph.h"
#include "rondel/model_metadata.h"
#include "rondel/tensor_info.h"

namespace rondel::ir {

class RandomKeys;

// A model's file with the elements of its large tensors cut out, since the graph shares those.
struct FileOutline {
  struct Cut {
    Tensor tensor;
    bool was_float_data = false;  // Rather than raw or external.
  };

  std::string message;
  std::map<int, Cut> cuts;                 // By their places among all the file's tensors.
  std::set<std::string> bfloat16_weights;  // The graph has them as float32.
};

// A graph with the names and types that its file declares.
struct Model {
  Graph graph;
  std::vector<TensorInfo> inputs;
  // For each input, the initializer of the same name, which stands in when it is not fed.
  std::vector<std::optional<Tensor>> defaults;
  std::vector<TensorInfo> outputs;
  // That of the file that it was loaded from, for as long as it computes the same.
  std::optional<std::uint64_t> file_fingerprint{};
  // Likewise, what it takes to write that file again.
  std::shared_ptr<const FileOutline> file_outline{};
  ModelMetadata metadata{};
  // In a session, for a model that draws random numbers.
  std::shared_ptr<RandomKeys> random_keys{};

  [[nodiscard]] std::vector<TensorInfo> required_inputs() const;
};

// Throws Error, listing the names that there are, if `name` is not among them. `role` is "input"
// or "output".
[[nodiscard]] int index_of(const std::vector<TensorInfo>& declared, std::string_view name,
                           std::string_view role);

// Whether nothing in their declarations rules it out.
[[nodiscard]] bool could_feed(const TensorInfo& output, const TensorInfo& input);

}  // namespace rondel::ir
