#include "primitives/nest.h"

namespace rondel::ops {

Nest::Nest(const Shape& extents, const std::vector<Shape>& strides) {
  for (std::size_t level = 0; level < extents.size(); ++level) {
    if (extents[level] == 1) continue;
    Axis axis{extents[level]};
    for (std::size_t i = 0; i < strides.size(); ++i) axis.strides[i] = strides[i][level];
    if (!axes_.empty() && axes_.back().strides == advanced({}, axis, axis.extent)) {
      axis.extent *= axes_.back().extent;  // The outer loop just carries on where this one ends.
      axes_.pop_back();
    }
    axes_.push_back(axis);
  }
  while (axes_.size() < 2) axes_.insert(axes_.begin(), Axis{});
}

}  // namespace rondel::ops
