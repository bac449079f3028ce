// Reads the bytes as a table, with no hints and with some.
#include <cstdlib>
#include <vector>

#include "csv_reader.h"
#include "rondel/error.h"
#include "target.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using rondel::cli::CsvHints;
  const auto seed = static_cast<std::int64_t>(size);
  for (const CsvHints& hints :
       {CsvHints{}, CsvHints{.decimal_mark = seed % 2 == 0 ? ',' : '.', .skip_lines = seed % 3},
        CsvHints{.widths = std::vector{1 + seed % 3}}, CsvHints{.columns = {"2", "a"}}}) {
    try {
      if (rondel::cli::parse_csv({reinterpret_cast<const char*>(data), size}, hints)
              .values.shape()
              .size() != 2)
        std::abort();
    } catch (const rondel::Error&) {
      continue;
    }
  }
  return 0;
}
