#include "signal_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "element_types.h"
#include "rondel/error.h"

namespace rondel::cli {
namespace {

template <class T>
bool can_hold(double value) {
  using Limits = std::numeric_limits<T>;
  if (std::is_floating_point_v<T>)
    return !std::isfinite(value) || std::abs(value) <= static_cast<double>(Limits::max());
  // From 2^53 on, a double may have rounded what the file said.
  return value == std::trunc(value) && std::abs(value) < 0x1p53 &&
         value >= static_cast<double>(Limits::min()) && value <= static_cast<double>(Limits::max());
}

template <>
bool can_hold<Half>(double value) {
  return !std::isfinite(value) || std::isfinite(static_cast<float>(Half(value)));
}

[[noreturn]] void refuse_signal(const TensorInfo& input, std::string_view cause) {
  throw Error(ErrorCode::kInvalidInput,
              fmt::format("input {:?}: expected {}, {}", input.name, describe_type(input), cause));
}

// Empty if one row needs none.
std::optional<std::size_t> find_time_axis(const TensorInfo& input, std::int64_t rows,
                                          std::int64_t channels) {
  const std::vector<Dimension>& declared = *input.shape;
  const std::vector<std::size_t> free = possible_time_axes(input);
  if (rows == 1) return std::nullopt;
  if (free.empty()) {
    const auto found = std::ranges::find(declared, std::optional(rows), &Dimension::extent);
    return found != declared.end() ? std::optional(found - declared.begin()) : std::nullopt;
  }
  // Two free axes and no other are a batch of waveforms, by every exporter's habit.
  if (free.size() == 1 || (declared.size() == 2 && channels <= 2)) return free.back();
  refuse_signal(input, fmt::format("in which time could be axis {}: give --time-axis",
                                   fmt::join(free, " or ")));
}

}  // namespace

Tensor converted(const Tensor& signal, const TensorInfo& input) {
  if (signal.dtype() == input.dtype) return signal;
  std::vector<double> values(extent_of(signal.shape()));
  visit_elements(signal.dtype(), [&]<class T>(T) {
    for (std::int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = static_cast<double>(element_at<T>(signal, i));
  });
  Tensor result = Tensor::zeros(input.dtype, signal.shape());
  visit_elements(input.dtype, [&]<class T>(T) {
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
      if (!can_hold<T>(values[i]))
        refuse_signal(input, fmt::format("got {} in row {}", values[i], i / signal.shape()[1] + 1));
      result.mutable_values<T>()[i] = static_cast<T>(values[i]);
    }
  });
  return result;
}

void SignalLayout::fill(const Tensor& signal, std::int64_t first, std::int64_t rows,
                        std::byte* to) const {
  const auto size = static_cast<std::int64_t>(size_of(signal.dtype()));
  const std::int64_t channels = signal.shape()[1];
  const std::int64_t begin = std::clamp<std::int64_t>(-first, 0, rows);
  const std::int64_t end = std::clamp(signal.shape()[0] - first, begin, rows);
  if (end - begin < rows) std::fill_n(to, rows * channels * size, std::byte{0});
  if (begin == end) return;
  const std::byte* from = signal.bytes().data() + (first + begin) * channels * size;
  if (!channels_first) {
    std::copy_n(from, (end - begin) * channels * size, to + begin * channels * size);
    return;
  }
  for (std::int64_t row = begin; row < end; ++row) {
    for (std::int64_t channel = 0; channel < channels; ++channel, from += size)
      std::copy_n(from, size, to + (channel * rows + row) * size);
  }
}

std::vector<std::size_t> possible_time_axes(const TensorInfo& input) {
  std::vector<std::size_t> axes;
  for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
    const auto& [extent, symbol] = (*input.shape)[axis];
    if (!extent && strcasestr(symbol.c_str(), "batch") == nullptr && symbol != "B" && symbol != "b")
      axes.push_back(axis);
  }
  return axes;
}

SignalLayout layout_for(const TensorInfo& input, std::int64_t rows, std::int64_t channels,
                        std::optional<std::int64_t> time_axis) {
  if (!input.shape) return {{rows, channels}};
  const std::vector<Dimension>& declared = *input.shape;
  const std::int64_t rank = std::ssize(declared);
  if (time_axis && (*time_axis < -rank || *time_axis >= rank))
    refuse_signal(input, fmt::format("which has no axis {}", *time_axis));
  const std::optional<std::size_t> time =
      time_axis ? (*time_axis + rank) % rank : find_time_axis(input, rows, channels);
  SignalLayout layout;
  for (const Dimension& dimension : declared) layout.shape.push_back(dimension.extent.value_or(1));
  if (time && !declared[*time].extent) layout.shape[*time] = rows;
  const std::int64_t own_rows = time ? layout.shape[*time] : 1;
  // The channels fill the fixed axes if there are any, and else the last free one.
  for (std::int64_t axis = rank - 1; axis >= 0 && extent_of(layout.shape) == own_rows; --axis) {
    if (!declared[axis].extent && time != static_cast<std::size_t>(axis))
      layout.shape[axis] = channels;
  }
  const std::int64_t before = extent_of(layout.shape, 0, time.value_or(0));
  const std::int64_t after = extent_of(layout.shape, time ? *time + 1 : 0);
  if (own_rows != rows || before * after != channels || (before > 1 && after > 1))
    refuse_signal(input, fmt::format("got {} rows of {} columns or channels", rows, channels));
  layout.channels_first = before > 1;
  return layout;
}

Tensor as_input(const Tensor& signal, const TensorInfo& input,
                std::optional<std::int64_t> time_axis) {
  const SignalLayout layout = layout_for(input, signal.shape()[0], signal.shape()[1], time_axis);
  const Tensor rows = converted(signal, input);
  if (!layout.channels_first) return rows.view(layout.shape);
  Tensor result(input.dtype, layout.shape);
  layout.fill(rows, 0, rows.shape()[0], result.mutable_bytes().data());
  return result;
}

}  // namespace rondel::cli
