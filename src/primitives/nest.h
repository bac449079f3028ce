#pragma once

#include <array>
#include <vector>

#include "base/tensor_type.h"

namespace rondel::ops {

// The loops that walk up to four strided operands together, with as few levels as will do. The two
// innermost are left to the caller, whose kernel takes them as rows and columns.
class Nest {
 public:
  using Offsets = std::array<Index, 4>;
  struct Axis {
    Index extent = 1;
    Offsets strides{};
  };

  // `strides` has a list for each operand.
  Nest(const Shape& extents, const std::vector<Shape>& strides);

  [[nodiscard]] const std::vector<Axis>& axes() const noexcept { return axes_; }
  [[nodiscard]] const Axis& rows() const noexcept { return axes_[axes_.size() - 2]; }
  [[nodiscard]] const Axis& columns() const noexcept { return axes_.back(); }
  [[nodiscard]] bool is_one_row() const noexcept { return axes_.size() == 2 && rows().extent == 1; }

  // Calls f(offsets, rows, columns) for each plane in one of `parts` shares.
  template <class F>
  void for_each(const F& f, Index part = 0, Index parts = 1) const {
    if (parts == 1) return walk(0, {}, f);
    const bool one_row = is_one_row();
    const Axis& cut = one_row ? columns() : axes_[0];
    const Range share = share_of(cut.extent, part, parts, one_row ? 16 : 1);
    if (share.size() == 0) return;
    if (one_row) return f(advanced({}, cut, share.begin), 1, share.size());
    if (axes_.size() == 2) return f(advanced({}, cut, share.begin), share.size(), columns().extent);
    for (Index i = share.begin; i < share.end; ++i) walk(1, advanced({}, cut, i), f);
  }

  // Calls f(offsets) for each element.
  template <class F>
  void for_each_element(const F& f) const {
    for_each([&](const Offsets& at, Index row_count, Index column_count) {
      for (Index row = 0; row < row_count; ++row) {
        for (Index column = 0; column < column_count; ++column) {
          f(advanced(advanced(at, rows(), row), columns(), column));
        }
      }
    });
  }

 private:
  static Offsets advanced(Offsets offsets, const Axis& axis, Index count) noexcept {
    for (std::size_t i = 0; i < offsets.size(); ++i) offsets[i] += count * axis.strides[i];
    return offsets;
  }

  template <class F>
  void walk(std::size_t level, const Offsets& offsets, const F& f) const {
    if (level + 2 == axes_.size()) return f(offsets, rows().extent, columns().extent);
    for (Index i = 0; i < axes_[level].extent; ++i) {
      walk(level + 1, advanced(offsets, axes_[level], i), f);
    }
  }

  std::vector<Axis> axes_;  // Outermost first; at least two.
};

}  // namespace rondel::ops
