#include "runtime/fuse_maps.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>

#include "base/memory.h"
#include "ops/cost.h"
#include "ops/map_run.h"
#include "sched/hazards.h"
#include "sched/stages.h"

namespace rondel::runtime {
namespace {

// A larger map is worth dividing among threads, and its call costs it little.
bool is_small_map(const FlatOp& op) {
  return op.kernel.map && op.kernel.step_ns < 2 * ops::cost::kLeastPartNs;
}

// `readers` counts, for each buffer, the inputs in the whole net that lie in it.
FlatOp fuse_run(std::span<const FlatOp> run, const FlatNet& net, const std::vector<int>& readers,
                const kernels::Kernels& kernels) {
  using Base = ops::MapOperand::Base;
  FlatOp fused{fmt::format("{} and {} more maps", run[0].label, run.size() - 1), {}};
  fused.annotation = run[0].annotation;
  std::map<int, int> read_inside;
  for (const FlatOp& op : run) {
    for (const Place& input : op.inputs) ++read_inside[input.buffer];
  }

  std::map<int, ops::MapOperand> written;
  std::vector<ops::MapInstruction> instructions;
  Index scratch_bytes = 0;
  double step_ns = 0;
  for (const FlatOp& op : run) {
    ops::MapInstruction& instruction =
        instructions.emplace_back(ops::MapInstruction{op.kernel.map.value(), {}});
    for (ops::MapOperand* operand = instruction.operands.data(); const Place& input : op.inputs) {
      if (const auto found = written.find(input.buffer);
          found != written.end() && !input.previous_step) {
        *operand = found->second;
        operand++->offset_bytes += input.offset_bytes;
      } else {
        *operand++ = {Base::kInput, static_cast<int>(fused.inputs.size())};
        fused.inputs.push_back(input);
      }
    }
    const int buffer = op.outputs[0].buffer;
    if (net.buffers[buffer].kind == Buffer::Kind::kTemporary &&
        readers[buffer] == read_inside[buffer]) {
      written[buffer] = {Base::kScratch, 0, scratch_bytes};
      scratch_bytes += round_up(net.buffers[buffer].row_bytes, kCacheLineBytes);
    } else {
      written[buffer] = {Base::kOutput, static_cast<int>(fused.outputs.size())};
      fused.outputs.push_back(op.outputs[0]);
    }
    instruction.operands[2] = written[buffer];
    step_ns += op.kernel.step_ns;
  }
  fused.kernel = ops::map_run(std::move(instructions), kernels);
  fused.kernel.scratch_bytes = scratch_bytes;
  fused.kernel.step_ns = step_ns;
  return fused;
}

}  // namespace

void fuse_maps(FlatNet& net, const kernels::Kernels& kernels) {
  if (net.links.empty() || std::ranges::count_if(net.ops, is_small_map) < 2) return;
  std::vector<int> readers(net.buffers.size());
  for (const FlatOp& op : net.ops) {
    for (const Place& input : op.inputs) ++readers[input.buffer];
  }

  // The stages' order is a valid list order too, and in it each recurrence is contiguous.
  const sched::NetSpec spec = net.spec();
  std::vector<FlatOp> ops;
  for (const sched::Stage& stage : sched::find_stages(spec, sched::analyse_hazards(spec))) {
    std::vector<FlatOp> run;
    const auto end_run = [&] {
      if (!run.empty())
        ops.push_back(run.size() == 1 ? std::move(run[0]) : fuse_run(run, net, readers, kernels));
      run.clear();
    };
    for (const int index : stage.ops) {
      FlatOp& op = net.ops[index - net.links.size()];
      if (!is_small_map(op) || run.size() == ops::kLongestMapRun) end_run();
      (is_small_map(op) ? run : ops).push_back(std::move(op));
    }
    end_run();
  }
  net.ops = std::move(ops);
}

}  // namespace rondel::runtime
