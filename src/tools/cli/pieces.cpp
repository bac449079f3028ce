#include "pieces.h"

#include <fmt/format.h>

#include <algorithm>

#include "element_types.h"
#include "refuse_input.h"

namespace rondel::cli {

void agree_on(std::optional<std::int64_t>& count, std::int64_t own, const std::string& name,
              const char* unit) {
  if (count.value_or(own) != own)
    refuse_input("input {:?} has {} {}, but another has {}", name, own, unit, *count);
  count = own;
}

Tensor as_rows(const Tensor& array) {
  return array.view({extent_of(array.shape(), 0, 1), extent_of(array.shape(), 1)});
}

void copy_items(const Tensor& from, std::int64_t from_first, Tensor& to, std::int64_t to_first,
                std::size_t axis, std::int64_t count) {
  const std::int64_t item_bytes = extent_of(to.shape(), axis + 1) * size_of(to.dtype());
  for (std::int64_t outer = 0; outer < extent_of(to.shape(), 0, axis); ++outer) {
    std::copy_n(from.bytes().data() + (outer * from.shape()[axis] + from_first) * item_bytes,
                count * item_bytes,
                to.mutable_bytes().data() + (outer * to.shape()[axis] + to_first) * item_bytes);
  }
}

Tensor join_pieces(const std::vector<NamedTensors>& pieces, const std::string& name,
                   std::size_t axis) {
  Shape shape = pieces[0].at(name).shape();
  std::int64_t total = 0;
  for (const NamedTensors& piece : pieces) {
    total += shape[axis] = piece.at(name).shape()[axis];
    if (shape != piece.at(name).shape())
      refuse_input("output {:?} changes shape along the way", name);
  }
  shape[axis] = total;
  Tensor whole(pieces[0].at(name).dtype(), shape);
  for (std::int64_t first = 0; const NamedTensors& piece : pieces) {
    const Tensor& own = piece.at(name);
    copy_items(own, 0, whole, first, axis, own.shape()[axis]);
    first += own.shape()[axis];
  }
  return whole;
}

}  // namespace rondel::cli
