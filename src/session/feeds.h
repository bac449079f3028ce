// Checking what a caller feeds against what the model declares.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "compile/plan.h"
#include "ir/model.h"
#include "rondel/buffer.h"

namespace rondel::runtime {

template <class Void>
[[nodiscard]] TensorType type_of_buffer(const NamedBuffer<Void>& buffer) {
  return {buffer.dtype, Shape(buffer.shape.begin(), buffer.shape.end())};
}

template <class Void>
[[nodiscard]] bool has_type(const NamedBuffer<Void>& buffer, const TensorType& type) noexcept {
  return buffer.dtype == type.dtype && std::ranges::equal(buffer.shape, type.shape);
}

// Whether the declaration allows that type and shape.
[[nodiscard]] bool fits(const TensorInfo& declared, DType dtype, std::span<const Index> shape);

// Throws Error if the buffer has elements, but a null or misaligned pointer to them.
void check_address(const InputBuffer& buffer, std::string_view role);

// Puts the feeds in the model's order. Throws Error for one that is unknown, of the wrong type or
// shape, or missing. The inputs of `states` must be left out. Stacked feeds have an extra leading
// axis.
void bind_arguments(const ir::Model& model, std::span<const InputBuffer> feeds,
                    Arguments& arguments, std::span<const StatePair> states = {},
                    bool stacked = false);

// For a model that draws random numbers, adds this call's key to the arguments, or a stack of keys
// for that many frames. They refer to `storage`.
void bind_random_key(const ir::Model& model, Arguments& arguments, std::vector<Index>& storage,
                     std::optional<Index> frames = {});

// As bind_arguments(), for a call that need not be quick. The arguments point into the feeds.
[[nodiscard]] Arguments bind_feeds(const ir::Model& model, const NamedTensors& feeds);

}  // namespace rondel::runtime
