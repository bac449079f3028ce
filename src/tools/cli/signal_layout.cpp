#include "signal_layout.h"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <array>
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

bool symbol_has(const Dimension& dimension, const char* word) {
  return !dimension.extent && strcasestr(dimension.symbol.c_str(), word) != nullptr;
}

bool symbol_is(const Dimension& dimension, const char* word) {
  return !dimension.extent && strcasecmp(dimension.symbol.c_str(), word) == 0;
}

// The layout with time along that axis, if the signal fits it. One row needs no such axis.
std::optional<SignalLayout> layout_along(const std::vector<Dimension>& declared, std::int64_t rows,
                                         std::int64_t channels, std::optional<std::size_t> time) {
  SignalLayout layout{{}, false, time};
  for (const Dimension& dimension : declared) layout.shape.push_back(dimension.extent.value_or(1));
  if (time && !declared[*time].extent) layout.shape[*time] = rows;
  const std::int64_t own_rows = time ? layout.shape[*time] : 1;
  // The channels fill the fixed axes if there are any, and else the last free one.
  for (std::size_t axis = declared.size(); axis-- > 0 && extent_of(layout.shape) == own_rows;) {
    if (!declared[axis].extent && time != axis) layout.shape[axis] = channels;
  }
  const std::int64_t before = extent_of(layout.shape, 0, time.value_or(0));
  const std::int64_t after = extent_of(layout.shape, time ? *time + 1 : 0);
  if (own_rows != rows || before * after != channels || (before > 1 && after > 1))
    return std::nullopt;
  layout.channels_first = before > 1;
  return layout;
}

// A free axis along which the signal fits, or else a fixed one. Empty if there is only one row, or
// if it fits along none.
std::optional<std::size_t> find_time_axis(const TensorInfo& input, std::int64_t rows,
                                          std::int64_t channels) {
  const std::vector<Dimension>& declared = *input.shape;
  if (rows == 1) return std::nullopt;
  const auto misfits = [&](std::size_t axis) {
    return !layout_along(declared, rows, channels, axis);
  };
  std::vector<std::size_t> axes = possible_time_axes(input);
  // An axis that could be time is never filled with channels, which would turn a table on its side.
  const bool may_be_fixed = axes.empty() || fixed_elements(input) == rows * channels;
  std::erase_if(axes, misfits);
  const bool is_fixed = may_be_fixed && axes.empty();
  for (std::size_t axis = 0; is_fixed && axis < declared.size(); ++axis) {
    if (declared[axis].extent && !misfits(axis)) axes.push_back(axis);
  }
  const auto is_named = [&](std::size_t axis) { return names_time(declared[axis]); };
  if (axes.size() < 2) return axes.empty() ? std::nullopt : std::optional(axes[0]);
  if (std::ranges::count_if(axes, is_named) == 1) return *std::ranges::find_if(axes, is_named);
  // Two free axes and no other are a batch of waveforms, by every exporter's habit.
  if (declared.size() == 2 && channels == 1) return axes.back();
  refuse_signal(input, fmt::format("in which time could be axis {}: give --time-axis",
                                   fmt::join(axes, " or ")));
}

}  // namespace

Tensor converted(const Tensor& signal, const TensorInfo& input) {
  if (signal.dtype() == input.dtype) return signal;
  const std::vector<double> values = as_doubles(signal);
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

bool names_the_batch(const Dimension& dimension) {
  return symbol_has(dimension, "batch") || symbol_is(dimension, "b") || symbol_is(dimension, "bs");
}

bool names_time(const Dimension& dimension) {
  constexpr std::array kWords{"time", "step", "seq", "len", "sample", "frame"};
  return symbol_is(dimension, "t") ||
         std::ranges::any_of(kWords, [&](const char* word) { return symbol_has(dimension, word); });
}

std::vector<std::size_t> possible_time_axes(const TensorInfo& input) {
  std::vector<std::size_t> axes;
  for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
    const Dimension& dimension = (*input.shape)[axis];
    if (!dimension.extent && !names_the_batch(dimension)) axes.push_back(axis);
  }
  return axes;
}

std::int64_t fixed_elements(const TensorInfo& input) {
  // A file may declare any extents, so the product stops at what no tensor reaches.
  double elements = 1;
  for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>{}))
    elements = std::min<double>(elements * dimension.extent.value_or(1), kMaxTensorBytes);
  return static_cast<std::int64_t>(elements);
}

std::optional<std::int64_t> fixed_rows(const TensorInfo& input, std::int64_t channels) {
  const std::int64_t rows = fixed_elements(input) / std::max<std::int64_t>(1, channels);
  if (rows < 2 || !input.shape) return std::nullopt;
  // An axis that is named as time is time, so the fixed ones are then features.
  const bool has_that_axis =
      std::ranges::count(*input.shape, std::optional(rows), &Dimension::extent) > 0;
  return has_that_axis && rows * channels == fixed_elements(input) &&
                 std::ranges::none_of(*input.shape, names_time)
             ? std::optional(rows)
             : std::nullopt;
}

std::optional<std::vector<std::int64_t>> declared_widths(const TensorInfo& input) {
  if (!input.shape) return std::nullopt;
  std::vector<std::int64_t> widths{fixed_elements(input)};
  for (const Dimension& dimension : *input.shape) {
    if (dimension.extent) widths.push_back(*dimension.extent);
  }
  return widths;
}

bool takes_one_channel(const TensorInfo& input, std::int64_t channels) {
  if (!input.shape) return false;
  int long_axes = 0;
  for (const Dimension& dimension : *input.shape) {
    if (dimension.extent == channels || symbol_has(dimension, "chan") || symbol_is(dimension, "c"))
      return false;
    long_axes += dimension.extent > 1 || names_time(dimension) ? 1 : 0;
  }
  return long_axes < 2;
}

SignalLayout layout_for(const TensorInfo& input, std::int64_t rows, std::int64_t channels,
                        std::optional<std::int64_t> time_axis) {
  if (!input.shape) return {{rows, channels}, false, 0};
  const std::int64_t rank = std::ssize(*input.shape);
  if (time_axis && (*time_axis < -rank || *time_axis >= rank))
    refuse_signal(input, fmt::format("which has no axis {}", *time_axis));
  const std::optional<std::size_t> time =
      time_axis ? (*time_axis + rank) % rank : find_time_axis(input, rows, channels);
  if (const auto layout = layout_along(*input.shape, rows, channels, time)) return *layout;
  const std::optional<std::int64_t> window = fixed_rows(input, channels);
  refuse_signal(
      input,
      fmt::format(
          "got {} rows of {} columns or channels{}", rows, channels,
          !window ? "; a table's columns are picked with --columns"
          : *window < rows
              ? fmt::format("; for windows of {0} rows, give --frame {0} and a --hop", *window)
              : ""));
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
