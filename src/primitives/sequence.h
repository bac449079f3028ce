// Working with sequences while lowering, and taking them through what carries only tensors.
#pragma once

#include "primitives/builder.h"

namespace rondel::ops {

// Throws Error if the value is a tensor or an empty optional.
[[nodiscard]] Sequence contents_of(const Builder& b, ValueId value);
// Of its runs, without any earlier items.
[[nodiscard]] Index item_count(const Builder& b, const Sequence& sequence);
// An int64 scalar, which counts the earlier items too.
ValueId sequence_length(Builder& b, const Sequence& sequence);
// An empty optional if there is none.
ValueId last_item(Builder& b, const Sequence& sequence);
ValueId nothing(Builder& b);

// A tensor as a run of one item.
ValueId as_run(Builder& b, ValueId item);
// The same items with neighbouring runs of one type joined, or with a run for each.
[[nodiscard]] Sequence with_runs_joined(Builder& b, Sequence sequence);
[[nodiscard]] Sequence with_runs_split(Builder& b, Sequence sequence);

// What a value is made of.
struct Form {
  Index parts = 1;  // How many tensors.
  bool is_tensor = true;
  bool is_nothing = false;
  bool has_earlier_count = false;
  bool has_earlier_last = false;

  bool operator==(const Form&) const = default;
};

// Values of any kind, as the tensors that they are made of.
template <class Part>
struct Bundle {
  std::vector<Form> forms;
  std::vector<Part> parts;
};

[[nodiscard]] Bundle<ValueId> bundle(const Builder& b, const Values& values);
[[nodiscard]] Values unbundle(Builder& b, const Bundle<ValueId>& bundled);

// Gives `values` to a body: their constants as constants, and their other tensors as new inputs,
// whose values outside are added to `sources`.
[[nodiscard]] Values bring_inside(Builder& outer, const Values& values, Builder& inner,
                                  Values& sources);

}  // namespace rondel::ops
