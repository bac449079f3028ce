#include "csv_writer.h"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "element_types.h"
#include "rondel/error.h"

namespace rondel::cli {
namespace {

// A spreadsheet would run a name that starts like a formula.
std::string header_cell(const std::string& name) {
  std::string cell = name.find_first_of("=+-@\t\r") == 0 ? "'" : "";
  for (const char c : name) cell.append(c == '"' ? 2 : 1, c);
  return cell.find_first_of(",;\"\r\n") == std::string::npos ? cell : '"' + cell + '"';
}

std::int64_t rows_in(const CsvColumns& tensor) {
  return extent_of(tensor.values.shape(), tensor.axis, tensor.axis + 1);
}

// Calls visit(index of the element) for each of a row's cells.
template <class Visitor>
void for_each_cell(const CsvColumns& tensor, std::int64_t row, const Visitor& visit) {
  const std::int64_t inner = extent_of(tensor.values.shape(), tensor.axis + 1);
  for (std::int64_t outer = 0; outer < extent_of(tensor.values.shape(), 0, tensor.axis); ++outer) {
    for (std::int64_t i = 0; i < inner; ++i) visit((outer * rows_in(tensor) + row) * inner + i);
  }
}

void write_rows(std::ostream& file, const std::vector<CsvColumns>& tensors) {
  std::string line;
  const auto end_line = [&] {
    if (!line.empty()) line.pop_back();
    file << line << '\n';
    line.clear();
  };
  for (const CsvColumns& tensor : tensors) {
    std::int64_t count = 0;
    for_each_cell(tensor, 0, [&](std::int64_t /*index*/) { ++count; });
    for (std::int64_t i = 0; i < count; ++i)
      line += header_cell(count == 1 ? tensor.name : fmt::format("{}[{}]", tensor.name, i)) + ',';
  }
  end_line();
  for (std::int64_t row = 0; !tensors.empty() && row < rows_in(tensors[0]); ++row) {
    for (const CsvColumns& tensor : tensors) {
      visit_elements(tensor.values.dtype(), [&]<class T>(T) {
        for_each_cell(tensor, row, [&](std::int64_t index) {
          fmt::format_to(std::back_inserter(line), "{},", +element_at<T>(tensor.values, index));
        });
      });
    }
    end_line();
  }
}

}  // namespace

void write_csv(const std::string& path, const std::vector<CsvColumns>& tensors) {
  for (const CsvColumns& tensor : tensors) {
    if (rows_in(tensor) == rows_in(tensors[0])) continue;
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("{:?} has {} rows and {:?} has {}, so they make no table: write a .npz",
                            tensors[0].name, rows_in(tensors[0]), tensor.name, rows_in(tensor)));
  }
  const std::string draft = fmt::format("{}.{}.part", path, getpid());
  std::ofstream file(draft, std::ios::binary);
  if (file) write_rows(file, tensors);
  if (file) file.close();
  std::error_code error(file ? 0 : errno, std::generic_category());
  if (file) std::filesystem::rename(draft, path, error);
  if (file && !error) return;
  std::error_code ignored;
  std::filesystem::remove(draft, ignored);
  throw Error(ErrorCode::kIo, fmt::format("file {:?}: cannot write it: {}", path, error.message()));
}

}  // namespace rondel::cli
