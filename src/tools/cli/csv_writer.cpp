#include "csv_writer.h"

#include <csv.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <ostream>
#include <vector>

#include "cell_kinds.h"
#include "element_types.h"
#include "refuse_input.h"
#include "text_files.h"

namespace rondel::cli {
namespace {

// A spreadsheet would run a text that starts like a formula.
std::string text_cell(const std::string& text) {
  const bool is_a_formula = text.find_first_of("=+-@\t\r") == 0 && !number_in(text);
  std::string cell = (is_a_formula ? "'" : "") + text;
  if (cell.find_first_of(",;\"\r\n") == std::string::npos) return cell;
  std::string quoted(2 * cell.size() + 2, '\0');
  quoted.resize(csv_write(quoted.data(), quoted.size(), cell.data(), cell.size()));
  return quoted;
}

std::int64_t rows_in(const RunOutput& output) {
  return extent_of(output.values.shape(), output.axis, output.axis + 1);
}

// Calls visit(index of the element) for each of a row's cells.
template <class Visitor>
void for_each_cell(const RunOutput& output, std::int64_t row, const Visitor& visit) {
  const std::int64_t inner = extent_of(output.values.shape(), output.axis + 1);
  for (std::int64_t outer = 0; outer < extent_of(output.values.shape(), 0, output.axis); ++outer) {
    for (std::int64_t i = 0; i < inner; ++i) visit((outer * rows_in(output) + row) * inner + i);
  }
}

TimeColumn seconds_apart(double seconds, std::int64_t rows) {
  TimeColumn column{"seconds", {}};
  // They are rounded to the nanosecond, so that they print short.
  for (std::int64_t row = 0; row < rows; ++row)
    column.cells.push_back(
        fmt::to_string(std::round(static_cast<double>(row) * seconds * 1e9) / 1e9));
  return column;
}

// A frame of a table has the time of its last row, which is when its result can be known.
std::vector<TimeColumn> times_of_frames(const InputFile& table, FrameSpacing spacing,
                                        std::int64_t rows) {
  std::vector<TimeColumn> columns;
  for (const TimeColumn& given : table.times) {
    TimeColumn& column =
        columns.emplace_back(TimeColumn{given.name.empty() ? "index" : given.name, {}});
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::int64_t end = std::min(row * spacing.hop + spacing.size, std::ssize(given.cells));
      column.cells.push_back(given.cells[end - 1]);
    }
  }
  return columns;
}

// From the first input that has times for these rows.
std::vector<TimeColumn> time_columns(const RunResult& result, const InputFiles& inputs,
                                     std::int64_t rows, bool follow_time) {
  for (const auto& [name, file] : inputs) {
    if (rows == 0 || (!file.is_audio() && file.times.empty())) continue;
    const std::int64_t steps = file.values.shape()[0];
    const auto frames = result.frames.find(name);
    if (frames != result.frames.end()) {
      if (!file.is_audio()) return times_of_frames(file, frames->second, rows);
      return {seconds_apart(static_cast<double>(frames->second.hop) / file.rate, rows)};
    }
    if (file.is_audio() && follow_time)
      return {
          seconds_apart(static_cast<double>(steps) / static_cast<double>(rows) / file.rate, rows)};
    // Either each step has a row, or the whole table has one.
    if (!file.is_audio() && (follow_time ? rows == steps : rows == 1))
      return times_of_frames(file, {steps / rows, 1}, rows);
  }
  return {};
}

void write_rows(std::ostream& file, const std::vector<TimeColumn>& times,
                const std::vector<RunOutput>& outputs, std::int64_t rows) {
  std::string line;
  const auto end_line = [&] {
    if (!line.empty()) line.pop_back();
    file << line << '\n';
    line.clear();
  };
  for (const TimeColumn& time : times) line += text_cell(time.name) + ',';
  for (const RunOutput& output : outputs) {
    std::int64_t count = 0;
    for_each_cell(output, 0, [&](std::int64_t /*index*/) { ++count; });
    for (std::int64_t i = 0; i < count; ++i)
      line += text_cell(count == 1 ? output.name : fmt::format("{}[{}]", output.name, i)) + ',';
  }
  end_line();
  for (std::int64_t row = 0; row < rows; ++row) {
    for (const TimeColumn& time : times) line += text_cell(time.cells[row]) + ',';
    for (const RunOutput& output : outputs) {
      visit_elements(output.values.dtype(), [&]<class T>(T) {
        for_each_cell(output, row, [&](std::int64_t index) {
          fmt::format_to(std::back_inserter(line), "{},", +element_at<T>(output.values, index));
        });
      });
    }
    end_line();
  }
}

}  // namespace

void write_csv(const std::string& path, const RunResult& result, const InputFiles& inputs) {
  using Timing = RunOutput::Timing;
  const bool follow_time =
      std::ranges::count(result.outputs, Timing::kAlongTime, &RunOutput::timing) > 0;
  const std::vector<RunOutput>& outputs = result.outputs;
  const std::int64_t rows = outputs.empty() ? 0 : rows_in(outputs[0]);
  for (const RunOutput& output : outputs) {
    if (follow_time && output.timing == Timing::kAtTheEnd) {
      refuse_input(
          "{:?} has no value for each step, so it fits no table with the other outputs: write a "
          ".npz file, or name those with --select",
          output.name);
    }
    if (rows_in(output) == rows) continue;
    refuse_input(
        "{:?} has {} rows and {:?} has {}, so they make no table: write a .npz file, or name some "
        "with --select",
        outputs[0].name, rows, output.name, rows_in(output));
  }
  const std::vector<TimeColumn> times = time_columns(result, inputs, rows, follow_time);
  replace_file(path, [&](std::ostream& file) { write_rows(file, times, outputs, rows); });
}

}  // namespace rondel::cli
