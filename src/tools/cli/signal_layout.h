// Giving a signal, which is rows of channels, the type and shape that an input declares.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "rondel/tensor_info.h"

namespace rondel::cli {

// Throws Error for a value that the type cannot hold.
[[nodiscard]] Tensor converted(const Tensor& signal, const TensorInfo& input);

struct SignalLayout {
  Shape shape;
  bool channels_first = false;
  std::optional<std::size_t> time_axis{};  // One row may have none.

  // Writes `rows` of a signal, from row `first` on, with zeros for those outside it.
  void fill(const Tensor& signal, std::int64_t first, std::int64_t rows, std::byte* to) const;
};

// What a free axis is called, such as "batch_size" or "seq_len".
[[nodiscard]] bool names_the_batch(const Dimension& dimension);
[[nodiscard]] bool names_time(const Dimension& dimension);

// The product of the extents that the input fixes.
[[nodiscard]] std::int64_t fixed_elements(const TensorInfo& input);

// The length of the window, if the input takes a fixed count of rows with that many channels.
[[nodiscard]] std::optional<std::int64_t> fixed_rows(const TensorInfo& input,
                                                     std::int64_t channels);

// The counts of columns that the input's fixed extents spell out, if it declares a shape.
[[nodiscard]] std::optional<std::vector<std::int64_t>> declared_widths(const TensorInfo& input);

// Whether the input takes samples of one channel, and so has no place for that many channels.
[[nodiscard]] bool takes_one_channel(const TensorInfo& input, std::int64_t channels);

// The free axes of the input that are not named like a batch.
[[nodiscard]] std::vector<std::size_t> possible_time_axes(const TensorInfo& input);

// Other axes get extent 1. Throws Error if there is no way to fit them, or more than one.
[[nodiscard]] SignalLayout layout_for(const TensorInfo& input, std::int64_t rows,
                                      std::int64_t channels, std::optional<std::int64_t> time_axis);

// The whole signal, as that input.
[[nodiscard]] Tensor as_input(const Tensor& signal, const TensorInfo& input,
                              std::optional<std::int64_t> time_axis);

}  // namespace rondel::cli
