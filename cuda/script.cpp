#include "cuda/script.h"

#include <algorithm>
#include <limits>

namespace rondel::cuda {
namespace {

// Small blocks spread even a few hundred items over many multiprocessors.
constexpr int kSpreadWarps = 4;
constexpr Index kMaxItemBlocks = 1 << 12;

// A recurrence that fits one thread block needs only a barrier between its steps.
bool repeats_each_step(const Pass& pass) noexcept {
  return pass.pace == Pace::kStepwise &&
         !(pass.commands.size() == 1 && pass.commands[0].in_one_block);
}

Operand operand_at(const Use& use, const Frame& frame, Index step) noexcept {
  const Address& a = use.address;
  const Index slot =
      (frame.task.slot + (a.slot_before ? frame.ring_slots - 1 : 0)) % frame.ring_slots;
  if (a.is_sequence) step += frame.task.position();
  Operand operand = use.operand;
  operand.data = (a.resident != nullptr ? a.resident : frame.arena) +
                 (a.offset_bytes + slot * a.slot_bytes + step * a.step_bytes);
  operand.step_bytes = a.step_bytes;
  return operand;
}

void enqueue_kernel(const Command& command, Pace pace, const Frame& frame, Range steps,
                    Stream& stream) {
  Launch launch;
  int terms = 0;
  int max_items = 0;
  for (const Instruction& instruction : command.instructions) {
    Op& op = launch.ops[launch.op_count++] = instruction.op;
    op.first_operand = launch.operand_count;
    for (const Use& use : instruction.uses)
      launch.operands[launch.operand_count++] = operand_at(use, frame, steps.begin);
    if (op.kind == Op::Kind::kMap) {
      op.map.first_term = terms;
      op.map.terms = static_cast<int>(instruction.terms.size());
      for (const Term& term : instruction.terms) launch.terms[terms++] = term;
    }
    max_items = std::max(max_items, op.items);
  }
  Grid& grid = launch.grid;
  grid.steps = static_cast<int>(steps.size());
  grid.step_blocks = pace == Pace::kStepwise ? 1 : grid.steps;
  grid.warps = std::min(max_items, command.in_one_block ? kMaxWarps : kSpreadWarps);
  if (!command.in_one_block)
    grid.item_blocks = static_cast<int>(std::min(ceil_div(max_items, grid.warps), kMaxItemBlocks));
  stream.launch(launch);
}

// Read as column-major, a row-major matrix is its own transpose, so c = a · b is cᵀ = bᵀ · aᵀ.
void enqueue_product(const Instruction& product, const Frame& frame, Range steps, Stream& stream) {
  const ProductOp& p = product.op.product;
  const auto floats = [&](int use, Index step) {
    return reinterpret_cast<float*>(operand_at(product.uses[use], frame, step).data);
  };
  const auto step_floats = [&](int use) {
    return product.uses[use].address.step_bytes / ops::kFloatBytes;
  };
  const int b_depth = static_cast<int>(round_up(p.depth, p.b_is_packed ? kQuadFloats : 1));
  const auto gemm_at = [&](Index step) {
    return Gemm{.transpose_a = p.b_is_transposed,
                .m = p.columns,
                .n = p.rows,
                .k = p.depth,
                .a = {floats(1, step), p.b_is_transposed ? b_depth : p.columns, p.b_matrix_stride},
                .b = {floats(0, step), p.a_row_stride, p.a_matrix_stride},
                .c = {floats(2, step), p.columns, Index{p.rows} * p.columns},
                .batches = p.matrices,
                .tf32 = frame.tf32};
  };
  if (p.matrices > 1) {
    for (Index step = steps.begin; step < steps.end; ++step) stream.gemm(gemm_at(step));
    return;
  }
  Gemm all = gemm_at(steps.begin);
  if (step_floats(1) == 0 && step_floats(0) == Index{p.rows} * p.a_row_stride &&
      step_floats(2) == all.c.batch_stride &&
      p.rows * steps.size() <= std::numeric_limits<int>::max()) {
    all.n *= static_cast<int>(steps.size());
  } else {
    all.batches = static_cast<int>(steps.size());
    all.a.batch_stride = step_floats(1);
    all.b.batch_stride = step_floats(0);
    all.c.batch_stride = step_floats(2);
  }
  stream.gemm(all);
}

}  // namespace

void enqueue(const Script& script, const Frame& frame, Stream& stream) {
  for (const Pass& pass : script) {
    const Index steps = pass.pace == Pace::kOnce ? 1 : frame.task.count;
    const Index at_once = repeats_each_step(pass) ? 1 : steps;
    for (Range own{0, at_once}; own.begin < steps; own = {own.end, own.end + at_once}) {
      for (const Command& command : pass.commands) {
        if (command.instructions[0].by_library) {
          enqueue_product(command.instructions[0], frame, own, stream);
        } else {
          enqueue_kernel(command, pass.pace, frame, own, stream);
        }
      }
    }
  }
}

int count_launches(const Script& script, int steps) noexcept {
  int launches = 0;
  for (const Pass& pass : script) {
    for (const Command& command : pass.commands) {
      const Instruction& first = command.instructions[0];
      const bool each_step =
          repeats_each_step(pass) || (first.by_library && first.op.product.matrices > 1);
      launches += each_step ? steps : 1;
    }
  }
  return launches;
}

}  // namespace rondel::cuda
