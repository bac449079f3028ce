// Of equal elements the first wins, and NaN beats all.
#include "primitives/ranking.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "primitives/axis_reduction.h"
#include "primitives/cast.h"
#include "primitives/cost.h"
#include "primitives/movement.h"
#include "primitives/plain.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

template <class T>
Index best_of(const T* row, Index length, Index stride, bool largest) {
  Index best = 0;
  T top = row[0];
  for (Index i = 1; i < length && !std::isnan(top); ++i) {
    if (largest ? row[i * stride] <= top : row[i * stride] >= top) continue;
    best = i;
    top = row[i * stride];
  }
  return best;
}

template <class T>
struct Candidate {
  T value;
  Index position;
};

// Writes the positions of the best `count`, best first. Candidates gather in `room`, and whenever
// twice as many as are wanted have, the worse half goes and raises the bar for the rest.
template <class T, class Better>
void rank_row(const T* row, Index length, Index count, Candidate<T>* room, Index* to) {
  for (Index i = 0; i < length && count > 0 && std::is_floating_point_v<T>; ++i) {
    if (!std::isnan(row[i])) continue;
    *to++ = i;
    --count;
  }
  if (count == 0) return;
  const auto precedes = [](const Candidate<T>& a, const Candidate<T>& b) {
    return Better{}(a.value, b.value) || (a.value == b.value && a.position < b.position);
  };
  Index kept = 0;
  Index i = 0;
  for (; i < length && kept < 2 * count; ++i) {
    if (!std::isnan(row[i])) room[kept++] = {row[i], i};
  }
  while (i < length) {
    std::nth_element(room, room + count - 1, room + kept, precedes);
    const T bar = room[count - 1].value;
    for (kept = count; i < length && kept < 2 * count; ++i) {
      i = std::find_if(row + i, row + length, [bar](T x) { return Better{}(x, bar); }) - row;
      if (i < length) room[kept++] = {row[i], i};
    }
  }
  std::sort(room, room + kept, precedes);
  std::transform(room, room + count, to, [](const Candidate<T>& c) { return c.position; });
}

// The positions of the best elements along an axis, as many as the output has room for. For more
// than one the axis must be the last.
class Ranking final : public Primitive {
 public:
  Ranking(Index axis, bool largest) : axis_(axis), largest_(largest) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override {
    const kernels::Slabs slabs = slabs_of(node.in(0).shape, {axis_, axis_ + 1});
    const Index count = node.out().shape[axis_];
    const DType dtype = node.in(0).dtype;
    if (count == 1 && dtype == DType::kFloat32 && slabs.length <= kernels::kLongestSearch)
      return search_with_vectors(slabs, target.kernels);
    Kernel kernel{.step_ns = cost::map_ns(node.in(0).elements(), count > 1 ? 100 : 32)};
    visit_roomy(dtype, [&]<class T>(T) {
      kernel.scratch_bytes = std::min(2 * count, slabs.length) * Index{sizeof(Candidate<T>)};
      const auto rank = largest_ ? rank_row<T, std::greater<>> : rank_row<T, std::less<>>;
      kernel.run = each_step([=, largest = largest_](const Call& call, Index step) {
        const T* x = call.in<T>(0, step);
        auto* y = call.out<Index>(0, step);
        for (Index slab = 0; slab < slabs.outer; ++slab, x += slabs.length * slabs.inner) {
          for (Index i = 0; i < slabs.inner; ++i, y += count) {
            if (count == 1) {
              *y = best_of(x + i, slabs.length, slabs.inner, largest);
            } else {
              rank(x, slabs.length, count, reinterpret_cast<Candidate<T>*>(call.scratch), y);
            }
          }
        }
      });
    });
    return kernel;
  }

  [[nodiscard]] AxisUse along(const Signature& node, int input, Index axis) const override {
    return along_first_input(node, input, axis, axis != axis_);
  }

 private:
  [[nodiscard]] Kernel search_with_vectors(const kernels::Slabs& slabs,
                                           const kernels::Kernels& table) const {
    const double step_ns = cost::map_ns(slabs.outer * slabs.inner * (slabs.length + 32), 4);
    const auto run = [=, largest = largest_, find = table.find_extremes](const Call& call,
                                                                         Index step) {
      const int parts = cost::parts_for(step_ns, call.threads);
      kernels::Slabs all = slabs;
      all.data = call.in<float>(0, step);
      sched::run_parts(parts, [&](int part) {
        Index first = 0;
        const kernels::Slabs share = share_of_slabs(all, part, parts, first);
        find(largest, share, call.out<Index>(0, step) + first);
      });
    };
    return {.run = each_step(run), .step_ns = step_ns};
  }

  Index axis_;
  bool largest_;
};

}  // namespace

ValueId position_of_extreme(Builder& b, ValueId x, Index axis, bool largest) {
  return best_positions(b, x, axis, 1, largest);
}

ValueId best_positions(Builder& b, ValueId x, Index axis, const Dim& count, bool largest) {
  const Index last = count.is(1) ? axis : b.rank(x) - 1;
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
