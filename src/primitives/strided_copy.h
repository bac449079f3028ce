#pragma once

#include <vector>

#include "primitives/movement.h"

namespace rondel::ops {

// A kernel that makes these moves, in order.
[[nodiscard]] Kernel compile_moves(const std::vector<Move>& moves, Index element_bytes,
                                   const kernels::Kernels& table);

// to[r · to_row + c · to_column] = from[r · from_row + c · from_column], with `from` and `to`
// apart.
template <class T>
void copy_plane(const T* __restrict from, Index from_row, Index from_column, T* __restrict to,
                Index to_row, Index to_column, Index rows, Index columns) noexcept {
  for (Index row = 0; row < rows; ++row, from += from_row, to += to_row) {
    if (to_column == 1 && from_column == 1) {
      std::copy_n(from, columns, to);
    } else if (to_column == 1 && from_column == 0) {
      std::fill_n(to, columns, *from);
    } else if (to_column == 1 && from_column == 2) {  // A known stride lets the compiler shuffle.
      for (Index column = 0; column < columns; ++column) to[column] = from[2 * column];
    } else {
#pragma GCC unroll 4
      for (Index column = 0; column < columns; ++column) {
        to[column * to_column] = from[column * from_column];
      }
    }
  }
}

}  // namespace rondel::ops
