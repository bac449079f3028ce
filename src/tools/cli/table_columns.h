// Which columns of a table go to the model, and which only say when each step is.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cell_grid.h"
#include "table_outline.h"

namespace rondel::cli {

struct TableColumn {
  std::size_t position = 0;  // From 0.
  std::string name;          // Empty if it has none.

  // The quoted name, or else the number of the column, for messages.
  [[nodiscard]] std::string label() const;
};

struct ColumnChoice {
  std::vector<TableColumn> values;  // At least one.
  std::vector<TableColumn> times;   // Times and indices, even if they are among the values too.
  std::vector<TableColumn> left_out;
};

// The values are the `wanted` columns, each by its name in any letter case or else by its number
// from 1. If none is wanted, they are all the columns but times and empty ones, and but those of
// words if the count of the rest is among `widths`. Throws Error for a name that fits no column or
// several, and for a table whose newest row comes first.
[[nodiscard]] ColumnChoice choose_columns(const CellGrid& grid, const TableOutline& outline,
                                          const std::vector<std::string>& wanted,
                                          std::span<const std::int64_t> widths);

}  // namespace rondel::cli
