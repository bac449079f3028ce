#include "compile/fuse_maps.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>

#include "base/memory.h"
#include "primitives/cost.h"
#include "primitives/map_run.h"
#include "sched/hazards.h"
#include "sched/stages.h"

namespace rondel::runtime {
namespace {

// A larger map is worth dividing among threads, and its call costs it little.
bool is_small_map(const FlatOp& op) {
  return op.kernel.map && op.kernel.step_ns < 2 * ops::cost::kMinPartNs;
}

// `readers` counts, for each buffer, the inputs in the whole net that lie in it.
FlatOp fuse_run(std::span<const FlatOp> run, const FlatNet& net, const std::vector<int>& readers,
                const kernels::Kernels& kernels) {
  using Operand = kernels::MapInstruction::Operand;
  FlatOp fused{fmt::format("{} and {} more maps", run[0].label, run.size() - 1), {}};
  fused.annotation = run[0].annotation;
  std::map<int, int> read_inside;
  for (const FlatOp& op : run) {
    for (const Place& input : op.inputs) ++read_inside[input.buffer];
  }

  std::map<int, Operand> written;
  std::vector<kernels::MapInstruction> instructions;
  Index scratch_bytes = 0;
  double step_ns = 0;
  for (const FlatOp& op : run) {
    kernels::MapInstruction& instruction = instructions.emplace_back();
    instruction.map = op.kernel.map.value();
    for (Operand* operand = instruction.inputs; const Place& input : op.inputs) {
      if (const auto found = written.find(input.buffer);
          found != written.end() && !input.previous_step) {
        *operand++ = {found->second.base,
                      found->second.offset + input.offset_bytes / ops::kFloatBytes};
      } else {
        fused.inputs.push_back(input);
        *operand++ = {static_cast<int>(fused.inputs.size())};
      }
    }
    if (!instruction.map.is_binary) instruction.inputs[1] = instruction.inputs[0];
    const int buffer = op.outputs[0].buffer;
    if (net.buffers[buffer].kind == Buffer::Kind::kTemporary &&
        readers[buffer] == read_inside[buffer]) {
      instruction.output = {0, scratch_bytes / ops::kFloatBytes};
      scratch_bytes += round_up(net.buffers[buffer].row_bytes, kCacheLineBytes);
    } else {
      fused.outputs.push_back(op.outputs[0]);
      instruction.output = {
          -static_cast<int>(fused.outputs.size())};  // Until the inputs are counted.
    }
    written[buffer] = instruction.output;
    step_ns += op.kernel.step_ns;
    fused.symbols |= op.symbols;
  }
  const auto inputs = static_cast<int>(fused.inputs.size());
  for (auto& [map, from, to] : instructions) {
    for (Operand* operand : {&from[0], &from[1], &to})
      operand->base = operand->base < 0 ? inputs - operand->base : operand->base;
  }
  fused.kernel = ops::map_run(std::move(instructions), inputs,
                              static_cast<int>(fused.outputs.size()), kernels);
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
