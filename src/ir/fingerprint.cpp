#include "ir/fingerprint.h"

#include <libdeflate.h>

#include "ir/operator_call.h"

namespace rondel::ir {
namespace {

using Fingerprints = std::vector<std::uint64_t>;

Fingerprints fingerprint_outputs(const Graph& graph, const Fingerprints& inputs);

template <class T>
void absorb(Digest& digest, const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    digest.add(std::as_bytes(std::span(&value, 1)));
  } else if constexpr (std::is_same_v<T, Tensor>) {
    absorb(digest, name_of(value.dtype()));
    absorb(digest, value.shape());
    if (value.dtype() == DType::kString) return absorb(digest, value.strings());
    digest.add(value.bytes());
  } else if constexpr (std::is_same_v<T, Subgraph>) {
    Fingerprints positions;
    while (positions.size() < value.graph->inputs.size()) positions.push_back(positions.size() + 1);
    absorb(digest, fingerprint_outputs(*value.graph, positions));
  } else {
    absorb(digest, std::uint64_t{value.size()});
    for (const auto& item : value) absorb(digest, item);
  }
}

template <class... Parts>
std::uint64_t fingerprint_parts(const Parts&... parts) {
  Digest digest;
  (absorb(digest, parts), ...);
  return digest.fingerprint();
}

// Each value's is made from those of its node's inputs, so the order of the nodes does not count,
// and neither do the names inside.
Fingerprints fingerprint_outputs(const Graph& graph, const Fingerprints& inputs) {
  Fingerprints of(graph.values.size(), 0);
  for (std::size_t i = 0; i < of.size(); ++i) {
    if (const auto& tensor = graph.values[i].constant) of[i] = fingerprint_parts(*tensor);
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) of[graph.inputs[i]] = inputs[i];
  for (const Node& node : graph.nodes) {
    const auto& call = *node.as<OperatorCall>();
    Digest digest;
    absorb(digest, call.name);
    for (const auto& attribute : call.attributes) {
      absorb(digest, attribute.first);
      std::visit([&](const auto& value) { absorb(digest, value); }, attribute.second);
    }
    for (const ValueId input : std::span(node.inputs).first(node.inputs.size() - call.has_selector))
      absorb(digest, input == kAbsent ? std::uint64_t{0} : of[input]);
    for (std::uint64_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] != kAbsent)
        of[node.outputs[i]] = fingerprint_parts(digest.fingerprint(), i);
    }
  }
  Fingerprints outputs;
  for (const ValueId output : graph.outputs) outputs.push_back(of[output]);
  return outputs;
}

}  // namespace

void Digest::add(std::span<const std::byte> bytes) noexcept {
  if (bytes.empty()) return;  // A null pointer asks for the initial value.
  checksum_ = libdeflate_crc32(checksum_, bytes.data(), bytes.size());
  bytes_ += bytes.size();
}

std::uint64_t fingerprint_of(const Model& model) {
  if (model.file_fingerprint) return *model.file_fingerprint;
  Fingerprints inputs;
  for (std::size_t i = 0; i < model.inputs.size(); ++i)
    inputs.push_back(fingerprint_parts(model.inputs[i].name, model.defaults[i].value_or(Tensor())));
  return fingerprint_parts(fingerprint_outputs(model.graph, inputs));
}

}  // namespace rondel::ir
