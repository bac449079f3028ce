// Which rows of a CSV file are titles, which name the columns, and which are steps in time.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "cell_grid.h"

namespace rondel::cli {

// It points into the grid.
struct TableOutline {
  // At most two, since there may be a row of groups above the names or a row of units below them.
  std::vector<const CellGrid::Row*> headers;
  std::vector<const CellGrid::Row*> steps;  // At least one. Their cells have not been checked.
};

// With `skipped_lines`, the steps start right after those lines. Throws Error, naming the line, if
// a step may be missing or if the first row may be either a header or a step.
[[nodiscard]] TableOutline outline_of(const CellGrid& grid,
                                      std::optional<std::int64_t> skipped_lines);

}  // namespace rondel::cli
