#include "model_summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

namespace rondel::cli {
namespace {

// Metadata may hold a whole vocabulary, so a long text is cut, between two characters.
std::string excerpt(std::string_view text) {
  std::size_t length = 120;
  if (text.size() <= length) return fmt::format("{:?}", text);
  while (length > 0 && (text[length] & 0xC0) == 0x80) --length;
  return fmt::format("{:?}... ({} bytes)", text.substr(0, length), text.size());
}

void print_metadata(const ModelMetadata& metadata) {
  const auto print_text = [](const char* label, const std::string& text) {
    if (!text.empty()) fmt::print("{}: {}\n", label, excerpt(text));
  };
  const std::string& version = metadata.producer_version;
  print_text("producer", metadata.producer_name + (version.empty() ? "" : " " + version));
  print_text("domain", metadata.domain);
  if (metadata.version != 0) fmt::print("version: {}\n", metadata.version);
  print_text("description", metadata.description);
  print_text("graph", metadata.graph_name);
  print_text("graph's description", metadata.graph_description);
  for (const auto& [key, value] : metadata.properties)
    fmt::print("metadata {}: {}\n", excerpt(key), excerpt(value));
}

std::string attribute_text(const AttributeValue& attribute) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (std::is_same_v<T, Tensor>) {
          return to_string(type_of(value));
        } else if constexpr (std::is_same_v<T, std::string>) {
          return excerpt(value);
        } else {
          return fmt::format("{}", value);
        }
      },
      attribute);
}

// Returns how many there are. `place` says which subgraph the nodes are in.
int print_recurrent_layers(const std::vector<NodeInfo>& nodes, const std::string& place) {
  constexpr std::array<std::string_view, 6> kRecurrent{
      "GRU", "LSTM", "Loop", "RNN", "Scan", "com.microsoft.DynamicQuantizeLSTM"};
  int count = 0;
  for (const NodeInfo& node : nodes) {
    if (std::ranges::count(kRecurrent, node.type) > 0) {
      std::string attributes;
      for (const auto& [name, value] : node.attributes) {
        const std::string escaped = fmt::format("{:?}", name);
        attributes +=
            fmt::format(", {}={}", escaped.substr(1, escaped.size() - 2), attribute_text(value));
      }
      fmt::print("recurrent layer {}: {}{}{}\n", excerpt(node.name), node.type, attributes, place);
      ++count;
    }
    for (const SubgraphInfo& inner : node.subgraphs) {
      count += print_recurrent_layers(inner.nodes,
                                      node.type == "If" ? ", inside a branch" : ", inside a body");
    }
  }
  return count;
}

}  // namespace

void print_model(const Model& model) {
  for (const TensorInfo& input : model.get_inputs())
    fmt::print("input {:?}: {}\n", input.name, describe_type(input));
  for (const TensorInfo& output : model.get_outputs())
    fmt::print("output {:?}: {}\n", output.name, describe_type(output));
  print_metadata(model.metadata());
  if (print_recurrent_layers(model.nodes(), "") == 0) fmt::print("recurrent layers: none\n");
  for (const std::string& type : model.missing_operators())
    fmt::print("missing operator: {:?}\n", type);
}

void print_streaming(const Session& session) {
  try {
    const Stream stream = session.stream();
    fmt::print("streams: yes, {}\n", stream.states().empty()
                                         ? "in chunks, which give what one long call gives"
                                         : "a frame a call, with its state fed back");
    for (const auto& [input, output] : stream.states())
      fmt::print("  likely state: {:?} is fed by {:?}\n", input, output);
    for (const auto& [name, axis] : stream.time_axes())
      fmt::print("  time runs along axis {} of {:?}\n", axis, name);
  } catch (const Error& refusal) {
    fmt::print("streams: no\n  {}\n", refusal.what());
  }
}

}  // namespace rondel::cli
