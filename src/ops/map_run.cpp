#include "ops/map_run.h"

namespace rondel::ops {
namespace {

[[gnu::always_inline]] inline float* locate(const MapOperand& operand, const Call& call,
                                            Index step) {
  std::byte* base = call.scratch;
  if (operand.base != MapOperand::Base::kScratch) {
    const Operand& own =
        (operand.base == MapOperand::Base::kInput ? call.inputs : call.outputs)[operand.index];
    base = own.data + step * own.step_bytes;
  }
  return reinterpret_cast<float*>(base + operand.offset_bytes);
}

}  // namespace

Kernel map_run(std::vector<MapInstruction> instructions, const kernels::Kernels& kernels) {
  const auto run = [instructions = std::move(instructions), &kernels](const Call& call,
                                                                      Index step) {
    for (const auto& [map, operands] : instructions) {
      const kernels::In a{locate(operands[0], call, step), map.row_strides[0]};
      const kernels::Out y{locate(operands[2], call, step), map.columns};
      if (map.binary) {
        const kernels::In b{locate(operands[1], call, step), map.row_strides[1]};
        kernels.binary(*map.binary, {a, map.one_per_row[0]}, {b, map.one_per_row[1]}, y, map.rows,
                       map.columns);
      } else {
        kernels.unary(map.unary, a, y, map.rows, map.columns);
      }
    }
  };
  return {.run = each_step(run), .is_sequential = true};
}

}  // namespace rondel::ops
