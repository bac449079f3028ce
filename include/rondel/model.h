#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rondel/annotation.h"
#include "rondel/custom_operator.h"
#include "rondel/limits.h"
#include "rondel/model_metadata.h"
#include "rondel/tensor_info.h"

namespace rondel {

namespace ir {
struct Model;
}

struct NodeInfo;

// A node's body or branch. It reads the tensors of the graphs around it by their names.
struct SubgraphInfo {
  std::string attribute;        // Such as "body" or "then_branch".
  std::vector<NodeInfo> nodes;  // Producers first.
  NamedTensors constants;
};

// A node's definition as it was imported or built, and its annotation.
struct NodeInfo {
  std::string name;  // If the file gives none, that of its first output.
  std::string type;  // Such as "LSTM", or with a domain "com.example.Cell".
  int opset = 0;
  std::vector<std::string> inputs;  // Tensors by name, with "" for one left out.
  std::vector<std::string> outputs;
  Attributes attributes;  // Without subgraphs.
  Annotation annotation;
  std::vector<SubgraphInfo> subgraphs{};
};

// A row of the table of built-in operators.
struct OperatorInfo {
  std::string_view name;
  std::string_view attributes;  // Those of its newest form, with spaces between.
  std::string_view lacks;       // The forms of it that are refused, if any.
};

// Sorted by name.
[[nodiscard]] std::vector<OperatorInfo> operator_table();

// A graph that is not yet a Session: it can be looked at, annotated and joined to another, even if
// it has operators that rondel lacks. Copies are cheap and independent. Failures throw Error.
class Model {
 public:
  [[nodiscard]] static Model load(const std::filesystem::path& onnx_file);
  [[nodiscard]] static Model load(std::span<const std::byte> onnx_bytes);
  // A Session made from the result has limits of its own, in its options.
  [[nodiscard]] static Model load(const std::filesystem::path& onnx_file, const Limits& limits);
  [[nodiscard]] static Model load(std::span<const std::byte> onnx_bytes, const Limits& limits);
  // For rondel's own use, as is contents().
  explicit Model(ir::Model contents);
  [[nodiscard]] const ir::Model& contents() const noexcept { return *contents_; }

  [[nodiscard]] std::vector<TensorInfo> get_inputs() const;
  [[nodiscard]] std::vector<TensorInfo> get_outputs() const;
  // The inputs that may be left out, since the model has an initializer of the same name.
  [[nodiscard]] std::vector<TensorInfo> get_defaulted_inputs() const;
  [[nodiscard]] const ModelMetadata& metadata() const noexcept;
  // Those of the outermost graph, producers first.
  [[nodiscard]] std::vector<NodeInfo> nodes() const;
  // The outermost graph's constants, by name.
  [[nodiscard]] NamedTensors constants() const;
  // The operators, at any depth, that are not built in. Sorted.
  [[nodiscard]] std::vector<std::string> missing_operators() const;
  // A guess from names and shapes: each state input, with the output that feeds it.
  [[nodiscard]] std::map<std::string, std::string> likely_states() const;

  // Replaces the annotation of the node with that name, at any depth. What can be checked without
  // shapes is checked here, and the rest when a session is made or first run.
  void annotate(std::string_view node_name, const Annotation& annotation);

  // The outermost graph for Graphviz. The same model always gives the same text.
  [[nodiscard]] std::string to_dot() const;

 private:
  std::shared_ptr<const ir::Model> contents_;
};

// One model from two. `connections` maps inputs of `second` to the outputs of `first` that feed
// them. The result takes the other inputs of both, and gives the outputs of `second` and the
// unconnected ones of `first`. `prefix` goes before every name from `second`; an input or output
// name that both would have is an error. Any other tensor whose name is taken gets an apostrophe.
// Recurrent layers on the two sides overlap as if they were in one file.
[[nodiscard]] Model compose(const Model& first, const Model& second,
                            const std::map<std::string, std::string>& connections,
                            std::string_view prefix = "");

}  // namespace rondel
