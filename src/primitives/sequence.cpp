#include "primitives/sequence.h"

#include <utility>

#include "primitives/arithmetic.h"
#include "primitives/checks.h"
#include "primitives/movement.h"

namespace rondel::ops {

Sequence contents_of(const Builder& b, ValueId value) {
  const Sequence* sequence = b.sequence_of(value);
  if (sequence == nullptr || sequence->is_nothing) {
    fail(ErrorCode::kInvalidModel, "expected a sequence, got {}",
         sequence == nullptr ? to_string(b.type(value)) : "an empty optional");
  }
  return *sequence;
}

Index item_count(const Builder& b, const Sequence& sequence) {
  Index count = 0;
  for (const ValueId run : sequence.runs) count += b.dims(run)[0].pin();
  return count;
}

ValueId sequence_length(Builder& b, const Sequence& sequence) {
  Dim items;
  for (const ValueId run : sequence.runs) items = items + b.dims(run)[0];
  const ValueId count = b.integer(items);
  return sequence.earlier_count == kAbsent ? count : add(b, sequence.earlier_count, count);
}

ValueId last_item(Builder& b, const Sequence& sequence) {
  for (Index i = std::ssize(sequence.runs) - 1; i >= 0; --i) {
    const ValueId run = sequence.runs[i];
    if (const Dim count = b.dims(run)[0]; count > 0) return select(b, run, count - 1);
  }
  return sequence.earlier_last != kAbsent ? sequence.earlier_last : nothing(b);
}

ValueId nothing(Builder& b) { return b.sequence({.is_nothing = true}); }

ValueId as_run(Builder& b, ValueId item) {
  if (b.sequence_of(item) != nullptr)
    fail(ErrorCode::kInvalidModel, "expected a tensor as an item, got a sequence");
  return reshape(b, item, with_axis(b.dims(item), 0, 1));
}

Sequence with_runs_joined(Builder& b, Sequence sequence) {
  const Values runs = std::exchange(sequence.runs, {});
  for (auto first = runs.begin(); first != runs.end();) {
    const auto end = std::find_if(first, runs.end(), [&](ValueId run) {
      return without_axis(b.dims(run), 0) != without_axis(b.dims(*first), 0);
    });
    sequence.runs.push_back(concat(b, {first, end}, 0));
    first = end;
  }
  return sequence;
}

Sequence with_runs_split(Builder& b, Sequence sequence) {
  for (const ValueId run : std::exchange(sequence.runs, {})) {
    for (Index i = 0; i < b.dims(run)[0].pin(); ++i)
      sequence.runs.push_back(slice(b, run, 0, {i, i + 1}));
  }
  return sequence;
}

Bundle<ValueId> bundle(const Builder& b, const Values& values) {
  Bundle<ValueId> bundled;
  for (const ValueId value : values) {
    const Sequence* sequence = b.sequence_of(value);
    if (sequence == nullptr) {
      bundled.forms.emplace_back();
      bundled.parts.push_back(value);
      continue;
    }
    Values parts{sequence->earlier_count, sequence->earlier_last};
    std::erase(parts, kAbsent);
    parts.insert(parts.end(), sequence->runs.begin(), sequence->runs.end());
    bundled.forms.push_back({std::ssize(parts), false, sequence->is_nothing,
                             sequence->earlier_count != kAbsent,
                             sequence->earlier_last != kAbsent});
    bundled.parts.insert(bundled.parts.end(), parts.begin(), parts.end());
  }
  return bundled;
}

Values unbundle(Builder& b, const Bundle<ValueId>& bundled) {
  Values values;
  auto part = bundled.parts.begin();
  for (const Form& form : bundled.forms) {
    if (form.is_tensor) {
      values.push_back(*part++);
      continue;
    }
    const auto end = part + form.parts;
    Sequence sequence{.is_nothing = form.is_nothing};
    if (form.has_earlier_count) sequence.earlier_count = *part++;
    if (form.has_earlier_last) sequence.earlier_last = *part++;
    sequence.runs.assign(part, end);
    part = end;
    values.push_back(b.sequence(std::move(sequence)));
  }
  return values;
}

Values bring_inside(Builder& outer, const Values& values, Builder& inner, Values& sources) {
  Bundle<ValueId> bundled = bundle(outer, values);
  for (ValueId& part : bundled.parts) part = inner.bring_in(outer, part, sources);
  return unbundle(inner, bundled);
}

}  // namespace rondel::ops
