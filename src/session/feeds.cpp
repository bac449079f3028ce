#include "session/feeds.h"

#include "base/fail.h"
#include "ir/random_keys.h"

namespace rondel::runtime {

bool fits(const TensorInfo& declared, DType dtype, std::span<const Index> shape) {
  const auto allows = [](const Dimension& d, Index extent) {
    return d.extent.value_or(extent) == extent;
  };
  return dtype == declared.dtype &&
         (!declared.shape || std::ranges::equal(*declared.shape, shape, allows));
}

void check_address(const InputBuffer& buffer, std::string_view role) {
  const std::size_t alignment = size_of(buffer.dtype);
  const bool aligned = (reinterpret_cast<std::uintptr_t>(buffer.data) & (alignment - 1)) == 0;
  if ((buffer.data != nullptr && aligned) || std::ranges::count(buffer.shape, 0) > 0) return;
  fail(ErrorCode::kInvalidArgument, "{} {}: expected elements aligned to {} bytes, got address {}",
       role, quote(buffer.name), alignment, buffer.data);
}

void bind_arguments(const ir::Model& model, std::span<const InputBuffer> feeds,
                    Arguments& arguments, std::span<const StatePair> states, bool stacked) {
  const auto is_state = [&](int input) {
    return std::ranges::count(states, input, &StatePair::input) > 0;
  };
  arguments.assign(model.inputs.size(), std::nullopt);
  for (InputBuffer feed : feeds) {
    const int input = ir::index_of(model.inputs, feed.name, "input");
    // Programs for ONNX Runtime often give a scalar, such as a sample rate, as a vector of one.
    if (const auto& declared = model.inputs[input].shape; declared && declared->empty() &&
                                                          feed.shape.size() == (stacked ? 2 : 1) &&
                                                          feed.shape.back() == 1) {
      feed.shape = feed.shape.first(feed.shape.size() - 1);
    }
    if (is_state(input)) {
      fail(ErrorCode::kInvalidInput, "input {} is a state, which the stream supplies",
           quote(feed.name));
    }
    if (arguments[input])
      fail(ErrorCode::kInvalidInput, "input {} is given twice", quote(feed.name));
    if ((stacked && feed.shape.empty()) ||
        !fits(model.inputs[input], feed.dtype, feed.shape.subspan(stacked ? 1 : 0))) {
      fail(ErrorCode::kInvalidInput, "input {}: expected {}{}, got {}", quote(feed.name),
           describe_type(model.inputs[input]), stacked ? " stacked on a new leading axis" : "",
           to_string(type_of_buffer(feed)));
    }
    check_address(feed, "input");
    arguments[input] = feed;
  }
  for (int input = 0; input < std::ssize(arguments); ++input) {
    if (arguments[input] || model.defaults[input] || is_state(input)) continue;
    std::vector<std::string_view> given;
    for (const InputBuffer& feed : feeds) given.push_back(feed.name);
    fail(ErrorCode::kInvalidInput,
         "input {} is missing: expected {} under that name; the inputs given were {}",
         quote(model.inputs[input].name), describe_type(model.inputs[input]), quote_all(given));
  }
}

void bind_random_key(const ir::Model& model, Arguments& arguments, std::vector<Index>& storage,
                     std::optional<Index> frames) {
  if (!model.random_keys) return;
  // The stacked shape, and then the keys.
  storage.assign({frames.value_or(1), ir::RandomKeys::kWords});
  storage.resize(2 + product(storage));
  const std::span<Index> keys = std::span(storage).subspan(2);
  model.random_keys->draw(keys);
  const int input = model.random_keys->input;
  arguments[input] = {model.inputs[input].name, DType::kInt64,
                      std::span(storage).first(2).last(frames ? 2 : 1), keys.data()};
}

Arguments bind_feeds(const ir::Model& model, const NamedTensors& feeds) {
  std::vector<InputBuffer> buffers;
  buffers.reserve(feeds.size());
  for (const auto& [name, tensor] : feeds) buffers.push_back(buffer_of(name, tensor));
  Arguments arguments;
  bind_arguments(model, buffers, arguments);
  return arguments;
}

}  // namespace rondel::runtime
