// Giving a signal, which is rows of channels, the type and shape that an input declares.
#pragma once

#include <optional>

#include "rondel/tensor_info.h"

namespace rondel::cli {

// Throws Error for a value that the type cannot hold.
[[nodiscard]] Tensor converted(const Tensor& signal, const TensorInfo& input);

struct SignalLayout {
  Shape shape;
  bool channels_first = false;

  // Writes `rows` of a signal, from row `first` on, with zeros for those outside it.
  void fill(const Tensor& signal, std::int64_t first, std::int64_t rows, std::byte* to) const;
};

// The free axes of the input that are not named like a batch.
[[nodiscard]] std::vector<std::size_t> possible_time_axes(const TensorInfo& input);

// Other axes get extent 1. Throws Error if there is no way to fit them, or more than one.
[[nodiscard]] SignalLayout layout_for(const TensorInfo& input, std::int64_t rows,
                                      std::int64_t channels, std::optional<std::int64_t> time_axis);

// The whole signal, as that input.
[[nodiscard]] Tensor as_input(const Tensor& signal, const TensorInfo& input,
                              std::optional<std::int64_t> time_axis);

}  // namespace rondel::cli
