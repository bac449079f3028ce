#include "primitives/unmove.h"

#include "primitives/cost.h"
#include "primitives/nest.h"
#include "primitives/plain.h"

namespace rondel::ops {
namespace {

struct ReversedMove {
  int input;
  Index start;
  Index end;
  Nest nest;
};

template <class T>
void add_back(const Nest& nest, T* starts, const T* ends) noexcept {
  const Nest::Offsets row = nest.rows().strides;
  const Nest::Offsets column = nest.columns().strides;
  nest.for_each([&](const Nest::Offsets& at, Index rows, Index columns) {
    for (Index r = 0; r < rows; ++r) {
      T* sums = starts + at[0] + r * row[0];
      const T* terms = ends + at[1] + r * row[1];
      if (column[0] == 1 && column[1] == 1) {
        for (Index i = 0; i < columns; ++i) sums[i] += terms[i];
      } else {
        for (Index i = 0; i < columns; ++i) sums[i * column[0]] += terms[i * column[1]];
      }
    }
  });
}

// As the parts of a Split do.
bool are_runs_that_tile(const std::vector<ReversedMove>& moves, Index size) {
  std::map<Index, Index> lengths;
  for (const ReversedMove& move : moves) {
    const Nest::Axis& run = move.nest.columns();
    if (!move.nest.is_one_row() || run.strides[0] != 1 ||
        !lengths.emplace(move.start, run.extent).second)
      return false;
  }
  Index covered = 0;
  for (const auto& [start, length] : lengths) {
    if (start != covered) return false;
    covered += length;
  }
  return covered == size;
}

}  // namespace

ValueId unmove(Builder& b, Values gradients, const std::vector<Move>& moves, const Shape& shape) {
  const Index size = product(shape);
  std::vector<ReversedMove> reversed;
  std::vector<Move> copies;
  Index moved = 0;
  for (const Move& move : moves) {
    if (product(move.extents) == 0) continue;
    moved += product(move.extents);
    reversed.push_back(
        {move.input, move.from, move.to, Nest(move.extents, {move.from_strides, move.to_strides})});
    copies.push_back(
        {move.input, move.extents, move.to, move.to_strides, move.from, move.from_strides});
  }
  if (are_runs_that_tile(reversed, size))
    return rearrange(b, std::move(gradients), std::move(copies), shape);
  const DType dtype = b.dtype(gradients[0]);
  const OpaquePrimitive primitive = visit_float(dtype, [&]<class T>(T) {
    const auto run = [=](const Call& call, Index step) {
      T* sums = call.out<T>(0, step);
      std::fill_n(sums, size, T{0});
      for (const ReversedMove& move : reversed)
        add_back(move.nest, sums + move.start, call.in<T>(move.input, step) + move.end);
    };
    return plain_primitive(run, cost::map_ns(size + 2 * moved));
  });
  return b.emit(primitive, std::move(gradients), {dtype, shape});
}

ValueId without_ends(Builder& b, ValueId gradient, std::span<const Move> moves) {
  if (moves.empty()) return gradient;
  std::vector<Move> blanks{{0, {b.type(gradient).elements()}, 0, {1}, 0, {1}}};
  for (const Move& move : moves)
    blanks.push_back({1, move.extents, 0, Shape(move.extents.size(), 0), move.to, move.to_strides});
  return rearrange(b, {gradient, zeros(b, b.dtype(gradient), {})}, std::move(blanks),
                   b.shape(gradient));
}

}  // namespace rondel::ops
