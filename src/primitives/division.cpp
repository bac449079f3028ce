#include "primitives/division.h"

#include <algorithm>

#include "primitives/cast.h"
#include "primitives/checks.h"
#include "rondel/shard.h"

namespace rondel::ops {
namespace {

// The first timestep before which `part` shares of all the live rows lie.
Index length_boundary(Index steps, std::span<const Index> lengths, int part, int count) {
  const auto live_before = [&](Index step) {
    Index live = 0;
    for (const Index length : lengths) live += std::clamp<Index>(length, 0, step);
    return live;
  };
  if (part == count) return steps;
  const Index wanted = live_before(steps) * part;
  Range search{0, steps};
  while (search.size() > 0) {
    const Index middle = search.begin + search.size() / 2;
    search = live_before(middle) * count < wanted ? Range{middle + 1, search.end}
                                                  : Range{search.begin, middle};
  }
  return search.begin;
}

}  // namespace

void Division::for_each_run(Index extent, std::span<const Index> selector, int part,
                            FunctionRef<void(Range)> f) const {
  if (scheme != Scheme::kShard) {
    const Range run = selector.empty() ? share_of(extent, part, count)
                                       : Range{length_boundary(extent, selector, part, count),
                                               length_boundary(extent, selector, part + 1, count)};
    if (run.size() > 0) f(run);
    return;
  }
  for (Index row = 0; row < extent; ++row) {
    const Index first = row;
    while (row < extent && shard_of(selector[row], count) == part) ++row;
    if (row > first) f({first, row});
  }
}

Division division_for(Builder& b, Values& inputs) {
  const Annotation* asked = b.origin.annotation.get();
  if (asked == nullptr || asked->scheme == Scheme::kNone) return {};
  Division division{asked->scheme, asked->count > 0 ? asked->count : b.target().threads};
  if (division.scheme == Scheme::kShardByNumber) return division;

  const Dims shape = b.dims(inputs[0]);
  const Index row_axes = std::ssize(shape) - 1;
  const bool by_length = division.scheme == Scheme::kSplitByLength;
  division.axis = asked->axis.value_or(by_length ? 0 : row_axes - 1);
  if (division.axis < 0 || division.axis >= row_axes ||
      (by_length && row_axes < 2 && !asked->axis)) {
    fail(ErrorCode::kInvalidArgument, "{} cannot apply: an input of shape {} has no {} axis {}",
         name_of(division.scheme), to_string(shape), by_length ? "time" : "batch", division.axis);
  }
  if (b.origin.selector == kAbsent) return division;
  const TensorType selector = b.type(b.origin.selector);
  const Index batch = (by_length ? product(without_axis(shape, division.axis), 0, row_axes - 1)
                                 : shape[division.axis])
                          .pin();
  if (selector.elements() != batch || kind_of(selector.dtype) == 'f') {
    fail(ErrorCode::kInvalidArgument,
         "{} cannot apply: expected {} to hold an integer for each of {} rows, got {}",
         name_of(division.scheme), quote(by_length ? asked->length : asked->key), batch,
         to_string(selector));
  }
  division.selector_size = batch;
  inputs.push_back(cast(b, b.origin.selector, DType::kInt64));
  return division;
}

}  // namespace rondel::ops
