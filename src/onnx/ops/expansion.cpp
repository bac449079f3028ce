#include "onnx/ops/expansion.h"

#include <utility>

#include "onnx/ops/op_table.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"

namespace rondel::ops {

Values lower_part_fully(OpContext& op, std::string_view name, Values inputs,
                        AttributeMap attributes, int outputs) {
  ir::OperatorCall call;
  call.name = name;
  call.opset = kNewestOpset;
  call.own_inputs = static_cast<int>(inputs.size());
  call.attributes = std::move(attributes);
  OpContext part(op.b, call, std::move(inputs), outputs);
  return find_operator(name)->lower(part);
}

ValueId lower_part(OpContext& op, std::string_view name, Values inputs, AttributeMap attributes) {
  return lower_part_fully(op, name, std::move(inputs), std::move(attributes), 1)[0];
}

ValueId times_number(Builder& b, ValueId x, double factor) {
  return factor == 1 ? x : multiply(b, x, like(b, x, factor));
}

ValueId plus_input(OpContext& op, ValueId x, int index) {
  return op.has(index) ? add(op.b, x, op.input(index)) : x;
}

}  // namespace rondel::ops
