#include "streaming/length_uses.h"

#include <algorithm>
#include <map>

#include "streaming/follow_primitives.h"

namespace rondel::runtime {
namespace {

// Exporters write the largest int32 for "to the end", so no proof looks that far.
constexpr Index kLongestProvedLength = Index{1} << 30;

Index present_length(const TracedNode& traced) { return traced.op.b.lengths()->present()[0]; }

// Extents never shrink as the sequence grows, so the least length can be searched for.
Index least_length(const TracedNode& traced, Index least_items) {
  const Lengths& table = *traced.op.b.lengths();
  Dims extents;
  for (const TracedValue& value : traced.values) {
    if (value.role.kind == TimeRole::Kind::kTimed)
      extents.push_back(traced.op.b.dims(value.lowered)[value.role.axis]);
  }
  Shape lengths = table.present();
  Range search{least_items, lengths[0]};
  while (search.size() > 0) {
    lengths[0] = search.begin + search.size() / 2;
    const Binding binding(table, lengths);
    const bool is_enough = std::ranges::all_of(
        extents, [&](const Dim& extent) { return binding(extent) >= least_items; });
    search = is_enough ? Range{search.begin, lengths[0]} : Range{lengths[0] + 1, search.end};
  }
  return search.begin;
}

bool holds_from(const TracedNode& traced, const Guard& guard, Index least) {
  return guard.kind == Guard::kFits ||
         traced.op.b.lengths()->holds_throughout(guard, traced.time, least, kLongestProvedLength);
}

// An axis with that extent, of the node's first input or else of the latest value that has one.
std::optional<ChunkAxis> find_extent(const TracedNode& traced, const Dim& extent,
                                     TimeVerdict& verdict) {
  const auto axis_in = [&](ir::ValueId value, bool must_be_settled) -> std::optional<Index> {
    const auto& [lowered, role] = traced.values[value];
    if (lowered == ir::kAbsent || role.kind == TimeRole::Kind::kLength ||
        (must_be_settled && role.unsettled > 0))
      return std::nullopt;
    const Dims shape = traced.op.b.dims(lowered);
    const auto found = std::ranges::find_if(shape, [&](const Dim& own) { return own.is(extent); });
    return found == shape.end() ? std::nullopt : std::optional(found - shape.begin());
  };
  if (const auto axis = axis_in(traced.node.inputs[0], false)) return ChunkAxis{0, *axis};
  for (auto value = static_cast<ir::ValueId>(traced.values.size()) - 1; value >= 0; --value) {
    const auto axis = axis_in(value, true);
    if (!axis) continue;
    verdict.more_inputs = {value};
    return ChunkAxis{static_cast<int>(traced.node.inputs.size()), *axis};
  }
  return std::nullopt;
}

// A difference of two lengths, or a comparison, may be a number that a chunk's lengths do not give.
void fix_constant_results(const TracedNode& traced, const Dims& results, TimeVerdict& verdict) {
  std::map<Index, Index> fixed;
  for (int input = 0; input < traced.op.input_count(); ++input) {
    const auto operands =
        traced.op.has(input) ? traced.op.b.elements_of(traced.op.input(input)) : std::nullopt;
    for (Index i = 0; operands && i < std::ssize(results); ++i) {
      if (!traced.follows_time((*operands)[i % std::ssize(*operands)]) ||
          traced.follows_time(results[i]))
        continue;
      if (!results[i].is_constant()) traced.refuse_length();
      fixed[i] = results[i].present();
    }
  }
  if (!fixed.empty())
    verdict.rule = replace_elements(traced.op.b.type(traced.outputs[0]), std::move(fixed));
}

}  // namespace

void check_guards(const TracedNode& traced, Index least_items) {
  std::optional<Index> least;
  for (const Guard& guard : traced.guards) {
    if (holds_from(traced, guard, 0)) continue;
    if (!least) least = least_length(traced, least_items);
    if (!holds_from(traced, guard, *least)) traced.refuse_length();
  }
}

void check_guards_for_long_sequences(const TracedNode& traced) {
  for (const Guard& guard : traced.guards) {
    if (guard.kind == Guard::kZero || holds_from(traced, guard, present_length(traced))) continue;
    guard.kind == Guard::kPinned ? traced.refuse_mixing() : traced.refuse_length();
  }
}

TimeVerdict judge_length_arithmetic(const TracedNode& traced) {
  const ops::Builder& b = traced.op.b;
  TimeVerdict verdict{std::vector<TimeRole>(traced.outputs.size())};
  const bool repeats =
      traced.is({"ConstantOfShape"}) ||
      (traced.is({"Expand", "Tile"}) && traced.role(0).kind == TimeRole::Kind::kFixed);
  if (repeats) {
    check_guards_for_long_sequences(traced);
    verdict.outputs = follow_primitives(traced).outputs;
    if (verdict.outputs[0].kind == TimeRole::Kind::kTimed) add_repetition_rule(traced, verdict);
    return verdict;
  }
  check_guards(traced, 1);
  for (std::size_t i = 0; i < traced.outputs.size(); ++i) {
    if (traced.outputs[i] == ir::kAbsent) continue;
    const std::optional<Dims> elements = b.elements_of(traced.outputs[i]);
    if (!elements || (elements->symbols() & traced.time) != 0)
      verdict.outputs[i].kind = TimeRole::Kind::kLength;
    const bool only_moves = traced.is({"Concat", "Expand", "Gather", "Identity", "Reshape", "Shape",
                                       "Size", "Slice", "Split", "Squeeze", "Tile", "Unsqueeze"});
    if (elements && !only_moves) fix_constant_results(traced, *elements, verdict);
  }
  return verdict;
}

void add_reshape_rule(const TracedNode& traced, TimeVerdict& verdict) {
  ReshapeAlongTime reshape{traced.role(0).axis, verdict.outputs[0].axis};
  const Dims target = traced.op.known_dims(1);
  const Dims to = traced.op.b.dims(traced.outputs[0]);
  const bool keeps_time = to[reshape.to_axis].is(traced.op.dims(0)[reshape.from_axis]);
  for (Index axis = 0; axis < std::ssize(to) && !keeps_time; ++axis) {
    if (axis == reshape.to_axis || !target[axis].is(-1)) continue;
    // Once the batch has been pinned, a number may stand for it.
    if (!traced.op.b.lengths()->pinned_by.empty()) traced.refuse_mixing();
    if (to[axis].is_constant()) {
      reshape.free_extent = to[axis].present();
    } else {
      reshape.free_axis = find_extent(traced, to[axis], verdict);
      if (!reshape.free_axis) traced.refuse_mixing();
    }
  }
  verdict.rule = reshape_along_time(reshape);
}

void add_repetition_rule(const TracedNode& traced, TimeVerdict& verdict) {
  const int input = traced.is({"ConstantOfShape"}) ? 0 : 1;
  const Dims counts = traced.op.known_dims(input);
  for (Index place = 0; place < std::ssize(counts); ++place) {
    if (!traced.follows_time(counts[place])) continue;
    const std::optional<ChunkAxis> source = find_extent(traced, counts[place], verdict);
    if (!source || verdict.rule) traced.refuse_length();
    verdict.rule = replace_extent(input, place, *source);
  }
}

}  // namespace rondel::runtime
