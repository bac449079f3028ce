#include "compile/memory_plan.h"

#include <algorithm>
#include <utility>

#include "base/memory.h"
#include "compile/region.h"

namespace rondel::runtime {
namespace {

struct Lifetime {
  const sched::Chain* chain = nullptr;
  const sched::Stage* first = nullptr;
  const sched::Stage* last = nullptr;
  bool crosses_chains = false;
};

class MemoryPlanner {
 public:
  MemoryPlanner(const FlatNet& net, const Sizes& sizes, const Arrangement& arrangement, Index steps)
      : net_(net),
        sizes_(sizes),
        arrangement_(arrangement),
        block_(arrangement.schedule.block_steps()),
        slots_(std::min<Index>(arrangement.schedule.ring_slots(), ceil_div(steps, block_))),
        lifetimes_(net.buffers.size()),
        plan_{std::vector<Extent>(net.buffers.size()), std::vector<Extent>(net.ops.size())} {}

  MemoryPlan run() && {
    for (const sched::Chain& chain : arrangement_.schedule.chains()) {
      for (const sched::Stage& stage : chain.stages) {
        for_each_temporary(stage, [&](int buffer) {
          Lifetime& life = lifetimes_[buffer];
          if (life.chain == nullptr) life = {&chain, &stage};
          life.last = &stage;
          life.crosses_chains |= life.chain != &chain;
        });
      }
    }
    for (std::size_t buffer = 0; buffer < net_.buffers.size(); ++buffer) {
      const bool is_state = net_.buffers[buffer].kind == Buffer::Kind::kState;
      if (!is_state && !lifetimes_[buffer].crosses_chains) continue;
      const Index row = sizes_.row_bytes[buffer];
      const Index lead_in =
          is_state ? round_up(row * net_.buffers[buffer].history, kCacheLineBytes) : 0;
      plan_.buffers[buffer] = {claim(lead_in + slots_ * block_ * row) + lead_in, block_ * row, row};
    }
    for (const sched::Chain& chain : arrangement_.schedule.chains()) place_chain(chain);
    return std::move(plan_);
  }

 private:
  [[nodiscard]] int flat_index(int op) const { return op - static_cast<int>(net_.links.size()); }

  template <class Visitor>
  void for_each_temporary(const sched::Stage& stage, const Visitor& visit) const {
    for (const int op : stage.ops) {
      const FlatOp& flat = net_.ops[flat_index(op)];
      for (const auto* places : {&flat.inputs, &flat.outputs}) {
        for (const Place& place : *places) {
          if (net_.buffers[place.buffer].kind == Buffer::Kind::kTemporary) visit(place.buffer);
        }
      }
    }
  }

  Index claim(Index bytes) {
    return std::exchange(plan_.arena_bytes, plan_.arena_bytes + round_up(bytes, kCacheLineBytes));
  }

  void place_chain(const sched::Chain& chain) {
    Region region;
    std::vector<Extent*> placed;
    const auto place = [&](Extent& extent, Index bytes, const sched::Stage* last) {
      extent.offset_bytes = region.take(round_up(bytes, kCacheLineBytes), last);
      placed.push_back(&extent);
    };
    for (const sched::Stage& stage : chain.stages) {
      for_each_temporary(stage, [&](int buffer) {
        Lifetime& life = lifetimes_[buffer];
        if (life.crosses_chains || std::exchange(life.first, nullptr) != &stage) return;
        // What lives and dies within one step needs only one row.
        const bool one_row = stage.stepwise && life.last == &stage;
        const Index row = sizes_.row_bytes[buffer];
        plan_.buffers[buffer].step_bytes = one_row ? 0 : row;
        place(plan_.buffers[buffer], one_row ? row : row * block_, life.last);
      });
      for (const int op : stage.ops) {
        const FlatOp& flat = net_.ops[flat_index(op)];
        place(plan_.scratch[flat_index(op)],
              operand_table_bytes(flat) + sizes_.scratch_bytes[flat_index(op)], &stage);
      }
      region.finish(&stage);
    }
    // A chain that may run several blocks at once needs its memory once for each.
    const bool concurrent = !chain.in_order && arrangement_.uses_executor();
    const Index base = claim(region.size() * (concurrent ? slots_ : 1));
    for (Extent* extent : placed) {
      extent->offset_bytes += base;
      extent->slot_bytes = concurrent ? region.size() : 0;
    }
  }

  const FlatNet& net_;
  const Sizes& sizes_;
  const Arrangement& arrangement_;
  Index block_;
  Index slots_;
  std::vector<Lifetime> lifetimes_;
  MemoryPlan plan_;
};

}  // namespace

MemoryPlan plan_memory(const FlatNet& net, const Sizes& sizes, const Arrangement& arrangement,
                       Index max_steps) {
  return MemoryPlanner(net, sizes, arrangement, max_steps).run();
}

}  // namespace rondel::runtime
