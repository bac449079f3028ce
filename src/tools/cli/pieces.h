// Cutting signals into the pieces that calls take, and joining the pieces of their outputs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rondel/tensor.h"

namespace rondel::cli {

// Enough frames or steps to batch well, and few enough to show progress.
inline constexpr std::int64_t kMaxItemsACall = 4096;

// Takes the count from the first signal, and throws Error if a later one differs.
void agree_on(std::optional<std::int64_t>& count, std::int64_t own, const std::string& name,
              const char* unit);

// The array as a signal, with a row for each item along its first axis.
[[nodiscard]] Tensor as_rows(const Tensor& array);

// Copies `count` items along `axis`, from item `from_first` of one tensor to `to_first` of another.
void copy_items(const Tensor& from, std::int64_t from_first, Tensor& to, std::int64_t to_first,
                std::size_t axis, std::int64_t count);

// Joins the tensors called `name`. Throws Error if they differ along any other axis.
[[nodiscard]] Tensor join_pieces(const std::vector<NamedTensors>& pieces, const std::string& name,
                                 std::size_t axis);

}  // namespace rondel::cli
