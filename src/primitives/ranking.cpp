// Of equal elements the first wins, and NaN beats all.
#include "primitives/ranking.h"

#include <array>
#include <cmath>
#include <numeric>

#include "primitives/cast.h"
#include "primitives/cost.h"
#include "primitives/movement.h"
#include "primitives/plain.h"
#include "primitives/reduction.h"

namespace rondel::ops {
namespace {

template <class T>
Index best_of(const T* row, Index length, bool largest) {
  Index best = 0;
  T top = row[0];
  for (Index i = 1; i < length && !std::isnan(top); ++i) {
    if (largest ? row[i] <= top : row[i] >= top) continue;
    best = i;
    top = row[i];
  }
  return best;
}

// Writes the positions of the best `count`, best first. `order` has room for the whole row.
template <class T>
void rank_row(const std::byte* bytes, Index length, bool largest, Index count, Index* order,
              Index* to) {
  const auto* row = reinterpret_cast<const T*>(bytes);
  if (count == 1) {
    *to = best_of(row, length, largest);
    return;
  }
  std::iota(order, order + length, 0);
  std::partial_sort(order, order + count, order + length, [&](Index i, Index j) {
    if (std::isnan(row[i]) != std::isnan(row[j])) return std::isnan(row[i]);
    if (row[i] < row[j] || row[j] < row[i]) return (row[j] < row[i]) == largest;
    return i < j;
  });
  std::copy_n(order, count, to);
}

class Ranking final : public RowWise {
 public:
  Ranking(Index last_axis, bool largest) : RowWise(last_axis), largest_(largest) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& /*target*/) const override {
    const Index length = columns(node);
    const Index count = node.out().shape.back();
    const auto run = [=, largest = largest_,
                      rank = visit_roomy(node.in(0).dtype, []<class T>(T) { return &rank_row<T>; }),
                      row_count = rows(node), row_bytes = length * node.in(0).element_bytes()](
                         const Call& call, Index step) {
      for (Index row = 0; row < row_count; ++row) {
        rank(call.in<std::byte>(0, step) + row * row_bytes, length, largest, count,
             reinterpret_cast<Index*>(call.scratch), call.out<Index>(0, step) + row * count);
      }
    };
    return {.run = each_step(run),
            .scratch_bytes = count > 1 ? length * Index{sizeof(Index)} : 0,
            .step_ns = cost::map_ns(node.in(0).elements(), count > 1 ? 400 : 32)};
  }

 private:
  bool largest_;
};

}  // namespace

ValueId position_of_extreme(Builder& b, ValueId x, Index axis, bool largest) {
  return best_positions(b, x, axis, 1, largest);
}

ValueId best_positions(Builder& b, ValueId x, Index axis, const Dim& count, bool largest) {
  const Index last = b.rank(x) - 1;
  if (count < 0 || count > b.dims(x)[axis]) {
    fail(ErrorCode::kInvalidInput, "cannot take {} elements from axis {} of shape {}",
         count.present(), axis, to_string(b.dims(x)));
  }
  const ValueId rows = move_axis(b, cast(b, x, roomy_type(b.dtype(x))), axis, last);
  const ValueId best = b.emit(Ranking(last, largest), {rows},
                              {DType::kInt64, with_extent(b.dims(rows), last, count)});
  return move_axis(b, best, last, axis);
}

}  // namespace rondel::ops
