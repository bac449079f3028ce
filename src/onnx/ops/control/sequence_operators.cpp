// Operators on sequences and optional values. Only those that join or pick items cost anything.
#include <array>
#include <numeric>

#include "onnx/ops/op_table.h"
#include "primitives/indexing.h"
#include "primitives/movement.h"
#include "primitives/sequence.h"

namespace rondel::ops {
namespace {

// The first input, with all of its items.
Sequence whole_sequence(const OpContext& op) {
  Sequence sequence = contents_of(op.b, op.input(0));
  if (sequence.earlier_count != kAbsent)
    fail(ErrorCode::kUnsupported, "the items from a Loop's earlier passes are not at hand here");
  return sequence;
}

// From -count to `last`.
Index position_in(OpContext& op, int input, Index count, Index last) {
  const Index position = op.known_integer(input);
  if (position < -count || position > last) {
    fail(ErrorCode::kInvalidInput, "expected a position in a sequence of {} items, got {}", count,
         position);
  }
  return position < 0 ? position + count : position;
}

// Adds the runs that hold those of the sequence's items.
void copy_items(Builder& b, const Sequence& from, Range items, Values& runs) {
  Index first = 0;
  for (const ValueId run : from.runs) {
    const Index count = b.shape(run)[0];
    const Range own{std::max<Index>(items.begin - first, 0), std::min(items.end - first, count)};
    if (own.size() > 0) runs.push_back(slice(b, run, 0, own));
    first += count;
  }
}

ValueId new_run(OpContext& op, int input, const Sequence& beside) {
  if (!beside.runs.empty()) expect_dtype(op.b, op.input(input), op.b.dtype(beside.runs[0]));
  return as_run(op.b, op.input(input));
}

Values lower_sequence_empty(OpContext& op) { return {op.b.sequence({})}; }

Values lower_sequence_construct(OpContext& op) {
  Sequence sequence;
  for (int i = 0; i < std::max(op.input_count(), 1); ++i)
    sequence.runs.push_back(new_run(op, i, sequence));
  return {op.b.sequence(std::move(sequence))};
}

Values lower_sequence_insert(OpContext& op) {
  constexpr std::size_t kRunsWorthJoining = 1024;
  Builder& b = op.b;
  Sequence sequence = op.has(2) ? whole_sequence(op) : contents_of(b, op.input(0));
  const ValueId run = new_run(op, 1, sequence);
  if (op.has(2)) {
    const Index count = item_count(b, sequence);
    const Index position = position_in(op, 2, count, count);
    Values runs;
    copy_items(b, sequence, {0, position}, runs);
    runs.push_back(run);
    copy_items(b, sequence, {position, count}, runs);
    sequence.runs = std::move(runs);
  } else {
    sequence.runs.push_back(run);
  }
  if (sequence.runs.size() == kRunsWorthJoining) sequence = with_runs_joined(b, sequence);
  return {b.sequence(std::move(sequence))};
}

Values lower_sequence_erase(OpContext& op) {
  const Sequence sequence = whole_sequence(op);
  const Index count = item_count(op.b, sequence);
  if (count == 0)
    fail(ErrorCode::kInvalidInput, "expected an item to erase, got an empty sequence");
  const Index position = op.has(1) ? position_in(op, 1, count, count - 1) : count - 1;
  Sequence rest;
  copy_items(op.b, sequence, {0, position}, rest.runs);
  copy_items(op.b, sequence, {position + 1, count}, rest.runs);
  return {op.b.sequence(std::move(rest))};
}

Values lower_sequence_at(OpContext& op) {
  Builder& b = op.b;
  const bool is_fixed = b.constant_of(op.input(1)).has_value();
  if (is_fixed && op.known_integer(1) == -1) {
    const ValueId item = last_item(b, contents_of(b, op.input(0)));
    if (b.sequence_of(item) == nullptr) return {item};
    fail(ErrorCode::kInvalidInput, "expected a last item, got an empty sequence");
  }
  const Sequence sequence = whole_sequence(op);
  if (!is_fixed) {  // Among items of one shape, the position can be left to each run.
    const Values runs = with_runs_joined(b, sequence).runs;
    if (runs.size() == 1) return {gather(b, runs[0], 0, only_element(b, op.indices(1)))};
  }
  const Index count = item_count(b, sequence);
  const Index position = position_in(op, 1, count, count - 1);
  Values item;
  copy_items(b, sequence, {position, position + 1}, item);
  return {select(b, item[0], 0)};
}

Values lower_sequence_length(OpContext& op) {
  return {sequence_length(op.b, contents_of(op.b, op.input(0)))};
}

Values lower_split_to_sequence(OpContext& op) {
  Builder& b = op.b;
  const Index axis = op.axis(0);
  const Index total = op.shape(0)[axis];
  Sequence sequence;
  Index done = 0;
  const auto cut = [&](Index count, Index size) {
    const ValueId part = slice(b, op.input(0), axis, {done, done + count * size});
    const Shape shape = with_axis(with_extent(op.shape(0), axis, size), axis, count);
    sequence.runs.push_back(move_axis(b, reshape(b, part, shape), axis, 0));
    done += count * size;
  };
  if (op.has(1) && op.rank(1) > 0) {
    const Shape sizes = op.known_integers(1);
    const auto fits = [&](Index size) { return size >= 0 && size <= total; };
    if (!std::ranges::all_of(sizes, fits) || std::reduce(sizes.begin(), sizes.end()) != total)
      fail(ErrorCode::kInvalidInput, "expected sizes that add up to {}, got {}", total,
           to_string(sizes));
    for (auto first = sizes.begin(); first != sizes.end();) {
      const auto end = std::find_if(first, sizes.end(), [&](Index size) { return size != *first; });
      cut(end - first, *first);
      first = end;
    }
    return {b.sequence(std::move(sequence))};
  }
  const Index size = op.has(1) ? op.known_integer(1) : 1;
  if (size < 1) fail(ErrorCode::kInvalidInput, "expected a positive size, got {}", size);
  if (size <= std::max<Index>(total, 1)) cut(total / size, size);
  if (done < total) cut(1, total - done);
  if (!op.has(1) && !op.flag("keepdims", true))
    sequence.runs[0] =
        reshape(b, sequence.runs[0], without_axis(b.shape(sequence.runs[0]), axis + 1));
  return {b.sequence(std::move(sequence))};
}

Values lower_concat_from_sequence(OpContext& op) {
  Builder& b = op.b;
  Values parts = whole_sequence(op).runs;
  if (parts.empty())
    fail(ErrorCode::kInvalidInput, "expected items to join, got an empty sequence");
  const bool stacks = op.flag("new_axis");
  const Index rank = b.rank(parts[0]);
  const Index axis = normal_axis(op.required<Index>("axis"), stacks ? rank : rank - 1);
  for (ValueId& part : parts) {
    if (b.rank(part) != rank)
      fail(ErrorCode::kInvalidInput, "expected items of {} axes, got {}", rank - 1,
           b.rank(part) - 1);
    part = move_axis(b, part, 0, axis);
    if (stacks) continue;
    const Dims shape = b.dims(part);
    part = reshape(b, part,
                   with_extent(without_axis(shape, axis), axis, shape[axis] * shape[axis + 1]));
  }
  return {concat(b, parts, axis)};
}

bool holds_something(const OpContext& op) {
  const Sequence* sequence = op.has(0) ? op.b.sequence_of(op.input(0)) : nullptr;
  return op.has(0) && (sequence == nullptr || !sequence->is_nothing);
}

Values lower_optional(OpContext& op) { return {op.has(0) ? op.input(0) : nothing(op.b)}; }
Values lower_optional_has_element(OpContext& op) { return {op.b.boolean(holds_something(op))}; }

Values lower_optional_get_element(OpContext& op) {
  if (!holds_something(op)) fail(ErrorCode::kInvalidInput, "expected an element, got none");
  return {op.input(0)};
}

constexpr std::array kSequenceRows{
    on_sequences({"ConcatFromSequence", 1, lower_concat_from_sequence, "axis new_axis"}),
    on_sequences({"Optional", 1, lower_optional, "type"}),
    on_sequences({"OptionalGetElement", 1, lower_optional_get_element}),
    on_sequences({"OptionalHasElement", 1, lower_optional_has_element}),
    on_sequences({"SequenceAt", 2, lower_sequence_at}),
    OpDef{"SequenceConstruct", kAnyNumber, lower_sequence_construct},
    OpDef{"SequenceEmpty", 0, lower_sequence_empty, "dtype"},
    on_sequences({"SequenceErase", 2, lower_sequence_erase}),
    on_sequences({"SequenceInsert", 3, lower_sequence_insert}),
    on_sequences({"SequenceLength", 1, lower_sequence_length}),
    OpDef{"SplitToSequence", 2, lower_split_to_sequence, "axis keepdims"},
};

}  // namespace

std::span<const OpDef> sequence_operators() { return kSequenceRows; }

}  // namespace rondel::ops
