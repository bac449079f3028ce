#include "remote/rows.h"

#include <algorithm>

#include "rondel/shard.h"

namespace rondel::remote {
namespace {

// Calls copy(offset in the whole, offset among the chosen rows, bytes) for each contiguous piece.
template <class Copy>
void for_each_piece(const Tensor& whole, int axis, const Rows& rows, const Copy& copy) {
  const Shape& shape = whole.shape();
  const std::size_t piece = byte_size(whole.dtype(), Shape(shape.begin() + axis + 1, shape.end()));
  std::size_t chosen = 0;
  for (std::size_t start = 0; start < whole.bytes().size(); start += piece * shape[axis]) {
    for (const std::int64_t row : rows) {
      copy(start + row * piece, chosen, piece);
      chosen += piece;
    }
  }
}

}  // namespace

std::vector<Rows> rows_by_replica(const Tensor& keys, std::size_t replicas) {
  std::vector<Rows> rows(replicas);
  for (std::size_t row = 0; row < keys.bytes().size() / size_of(keys.dtype()); ++row) {
    const std::int64_t key = keys.dtype() == DType::kInt32 ? keys.values<std::int32_t>()[row]
                                                           : keys.values<std::int64_t>()[row];
    rows[shard_of(key, static_cast<int>(replicas))].push_back(static_cast<std::int64_t>(row));
  }
  return rows;
}

Tensor gather_rows(const Tensor& whole, int axis, const Rows& rows) {
  Shape shape = whole.shape();
  shape[axis] = std::ssize(rows);
  Tensor some(whole.dtype(), shape);
  for_each_piece(whole, axis, rows, [&](std::size_t from, std::size_t to, std::size_t bytes) {
    std::copy_n(whole.bytes().data() + from, bytes, some.mutable_bytes().data() + to);
  });
  return some;
}

void scatter_rows(const Tensor& some, int axis, const Rows& rows, Tensor& whole) {
  for_each_piece(whole, axis, rows, [&](std::size_t to, std::size_t from, std::size_t bytes) {
    std::copy_n(some.bytes().data() + from, bytes, whole.mutable_bytes().data() + to);
  });
}

}  // namespace rondel::remote
