// For an operator that is defined as several others.
#pragma once

#include <string_view>

#include "onnx/ops/op_context.h"

namespace rondel::ops {

using AttributeMap = decltype(ir::OperatorCall::attributes);

// Lowers the newest form of the operator `name`, as a part of the node `op`.
Values lower_part_fully(OpContext& op, std::string_view name, Values inputs,
                        AttributeMap attributes, int outputs);
// The same, for its first output.
ValueId lower_part(OpContext& op, std::string_view name, Values inputs,
                   AttributeMap attributes = {});

// kAbsent if it was left out.
[[nodiscard]] inline ValueId optional_input(const OpContext& op, int index) {
  return op.has(index) ? op.input(index) : kAbsent;
}

// x times a factor, or plus an input, unless that is 1 or was left out.
ValueId times_number(Builder& b, ValueId x, double factor);
ValueId plus_input(OpContext& op, ValueId x, int index);

}  // namespace rondel::ops
