#include "runtime/feeds.h"

#include <algorithm>

#include "base/fail.h"

namespace rondel::runtime {
namespace {

bool fits(const TensorInfo& declared, const Tensor& tensor, bool stacked) {
  const Shape& shape = tensor.shape();
  if (tensor.dtype() != declared.dtype || (stacked && shape.empty())) return false;
  if (!declared.shape) return true;
  return std::equal(
      declared.shape->begin(), declared.shape->end(), shape.begin() + (stacked ? 1 : 0),
      shape.end(),
      [](const Dimension& d, Index extent) { return d.extent.value_or(extent) == extent; });
}

}  // namespace

Inputs bind_feeds(const graph::Model& model, const NamedTensors& feeds,
                  std::span<const StatePair> states, bool stacked) {
  const auto is_state = [&](int input) {
    return std::ranges::count(states, input, &StatePair::input) > 0;
  };
  Inputs inputs(model.inputs.size());
  for (const auto& [name, tensor] : feeds) {
    const int input = graph::index_of(model.inputs, name, "input");
    if (is_state(input)) {
      fail(ErrorCode::kInvalidInput, "input {} is a state, which the stream supplies", quote(name));
    }
    if (!fits(model.inputs[input], tensor, stacked)) {
      fail(ErrorCode::kInvalidInput, "input {}: expected {}{}, got {}", quote(name),
           describe_type(model.inputs[input]), stacked ? " stacked on a new leading axis" : "",
           to_string(type_of(tensor)));
    }
    inputs[input] = tensor;
  }
  for (int input = 0; input < std::ssize(inputs); ++input) {
    if (inputs[input] || model.defaults[input] || is_state(input)) continue;
    std::vector<std::string> given;
    for (const auto& feed : feeds) given.push_back(feed.first);
    fail(ErrorCode::kInvalidInput,
         "input {} is missing: expected {} under that name; the inputs given were {}",
         quote(model.inputs[input].name), describe_type(model.inputs[input]), quote_all(given));
  }
  return inputs;
}

}  // namespace rondel::runtime
