#include "cuda/device_loop.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compile/block_length.h"
#include "cuda/layers.h"

namespace rondel::cuda {
namespace {

using ir::Flow;
using runtime::Buffer;

constexpr Index kMaxSlotBytes = 64 << 20;  // One slot of all a net's rings together.
// What a task costs beside its steps, in steps: its products, its copies and its graph's launch.
constexpr double kTaskSteps = 8;

// With L layers side by side, T steps in blocks of B take (T/B + L - 1)(B + kTaskSteps). Since the
// number of streams plays no part, neither does it in the shapes of the products or in the results.
int choose_block_steps(const ir::StepNet& net, const runtime::FlatNet& flat, Index layers,
                       int asked) {
  Index most = asked;
  if (asked == 0) {
    Index step_bytes = 1;
    for (const Buffer& buffer : flat.buffers) {
      if (buffer.kind != Buffer::Kind::kInput || buffer.flow != Flow::kInvariant)
        step_bytes += buffer.row_bytes;
    }
    most = std::clamp<Index>(kMaxSlotBytes / step_bytes, 1, kMaxBlockSteps);
    most = layers > 1 ? runtime::pipeline_block(net.steps, kTaskSteps,
                                                static_cast<double>(layers - 1), most)
                      : runtime::even_block(net.steps, most);
  }
  if (net.max_steps_in_flight > 0) most = std::min<Index>(most, net.max_steps_in_flight);
  return static_cast<int>(std::min(most, net.steps));
}

bool reads_position(const Command& command) {
  return std::ranges::any_of(command.instructions, [](const Instruction& instruction) {
    return std::ranges::any_of(instruction.uses,
                               [](const Use& u) { return u.address.is_sequence; });
  });
}

}  // namespace

// A slot of a ring has a block's rows. That of a state has its history in front of them, which the
// task first copies from the slot before.
class DeviceLoop::Compiler {
 public:
  Compiler(DeviceLoop& loop, const ir::StepNet& net, const std::vector<Address>& ports,
           const Setting& setting)
      : loop_(loop), net_(net), ports_(ports), setting_(setting), code_(net, setting) {}

  void run() {
    const std::vector<std::vector<sched::Stage>> layers = find_layers(flat().spec());
    block_ = choose_block_steps(net_, flat(), std::ssize(layers), setting_.options.block_steps);
    is_imported_.resize(flat().buffers.size(), false);
    for (const std::vector<sched::Stage>& layer : layers) add_chain(layer);
    fuse();
    loop_.plan_.emplace(ring_uses(), net_.steps, block_,
                        net_.max_steps_in_flight > 0 ? 1 : setting_.options.streams,
                        setting_.options.assignment);
    rings_.resize(flat().buffers.size());
    for (std::size_t chain = 0; chain < groups_.size(); ++chain) {
      for (Group& group : groups_[chain]) add_segments(loop_.chains_[chain], std::move(group));
    }
    add_borders();
  }

 private:
  struct Group {
    Pace pace;
    std::vector<Instruction> instructions{};
  };

  [[nodiscard]] const runtime::FlatNet& flat() const noexcept { return code_.flat(); }
  [[nodiscard]] const Buffer& buffer_at(int buffer) const { return flat().buffers[buffer]; }

  [[nodiscard]] bool is_invariant(int buffer) const {
    return buffer_at(buffer).kind == Buffer::Kind::kInput &&
           buffer_at(buffer).flow == Flow::kInvariant;
  }

  [[nodiscard]] const Address& output_port(int port) const {
    return ports_[net_.input_flows.size() + port];
  }

  [[nodiscard]] Use sequence_of(int buffer) const {
    const Buffer& own = buffer_at(buffer);
    Address address = own.kind == Buffer::Kind::kInput ? ports_[own.port] : output_port(own.port);
    address.is_sequence = true;
    address.step_bytes = own.flow == Flow::kBackward ? -own.row_bytes : own.row_bytes;
    if (own.flow == Flow::kBackward) address.offset_bytes += (net_.steps - 1) * own.row_bytes;
    return {.address = address};
  }

  [[nodiscard]] const TensorType& history_type(int state) const {
    return net_.body.type(net_.body.inputs[buffer_at(state).port]);
  }

  // The history that step `step` of a block sees.
  [[nodiscard]] Use history_at(int state, Index step) const {
    return {.place = {state, step * buffer_at(state).row_bytes, true}};
  }

  void append(Pace pace, std::vector<Instruction> instructions) {
    std::vector<Group>& groups = groups_.back();
    if (instructions.empty()) return;
    if (groups.empty() || groups.back().pace != pace) groups.push_back({pace});
    std::ranges::move(instructions, std::back_inserter(groups.back().instructions));
  }

  // The first chain to read a sequence copies its block into a ring, and whichever writes one
  // copies its block out. They do so first and last, which leaves the work between as one graph.
  void add_chain(const std::vector<sched::Stage>& stages) {
    std::vector<Instruction> imports;
    std::vector<Instruction> carries;
    std::vector<Instruction> exports;
    std::vector<Group> work;
    std::vector<std::string>& nodes = loop_.chains_.emplace_back().nodes;
    std::set<std::string> named;
    for (const sched::Stage& stage : stages) {
      Group& group = work.emplace_back(Group{stage.recurrent ? Pace::kStepwise : Pace::kHoisted});
      for (const int listed : stage.ops) {
        const int op = listed - static_cast<int>(flat().links.size());
        std::ranges::move(code_.instructions(op, stage.recurrent ? 1 : block_),
                          std::back_inserter(group.instructions));
        const runtime::FlatOp& own = flat().ops[op];
        if (code_.node(op) != nullptr && named.insert(own.label).second) nodes.push_back(own.label);
        for (const runtime::Place& input : own.inputs) add_import(input.buffer, imports);
        for (const runtime::Place& output : own.outputs) {
          const int buffer = output.buffer;
          if (buffer_at(buffer).kind == Buffer::Kind::kOutput) {
            exports.push_back(
                make_copy({.place = {buffer}}, sequence_of(buffer), code_.row_type(buffer)));
          } else if (buffer_at(buffer).kind == Buffer::Kind::kState) {
            Use before = history_at(buffer, block_);
            before.address.slot_before = true;
            carries.push_back(make_copy(before, history_at(buffer, 0), history_type(buffer)));
          }
        }
      }
    }
    groups_.emplace_back();
    append(Pace::kHoisted, std::move(imports));
    append(Pace::kOnce, std::move(carries));
    for (Group& group : work) append(group.pace, std::move(group.instructions));
    append(Pace::kHoisted, std::move(exports));
  }

  void add_import(int buffer, std::vector<Instruction>& imports) {
    if (buffer_at(buffer).kind != Buffer::Kind::kInput || is_invariant(buffer) ||
        is_imported_[buffer] || buffer_at(buffer).row_bytes == 0) {
      return;
    }
    is_imported_[buffer] = true;
    imports.push_back(make_copy(sequence_of(buffer), {.place = {buffer}}, code_.row_type(buffer)));
  }

  void fuse() {
    std::vector<bool> is_read(flat().buffers.size(), false);
    for (std::vector<Group>& chain : groups_) {
      for (Group& group : chain) {
        group.instructions = fuse_maps(std::move(group.instructions), group.pace);
        mark_reads(group.instructions, is_read);
      }
    }
    for (std::vector<Group>& chain : groups_) {
      for (Group& group : chain) drop_unread_stores(group.instructions, is_read);
    }
  }

  [[nodiscard]] std::vector<std::vector<RingUse>> ring_uses() const {
    std::vector<std::vector<RingUse>> all;
    for (const std::vector<Group>& chain : groups_) {
      std::vector<RingUse>& uses = all.emplace_back();
      for (const Group& group : chain) {
        for (const Instruction& instruction : group.instructions) {
          for (const Use& use : instruction.uses) {
            if (use.place.buffer == kNoBuffer) continue;
            uses.push_back(
                {use.place.buffer, use.operand.is_written, use.address.slot_before ? 1 : 0});
          }
        }
      }
    }
    return all;
  }

  // The address of a slot's first row. Only the rings that fusing has left in use take memory.
  const Address& ring_of(int buffer) {
    std::optional<Address>& ring = rings_[buffer];
    if (!ring) {
      const Buffer& own = buffer_at(buffer);
      const Index history = own.kind == Buffer::Kind::kState ? own.history * own.row_bytes : 0;
      const Index slot_bytes = round_up(history + block_ * own.row_bytes, kAlignmentBytes);
      ring = {nullptr, loop_.rings_end_ + history, slot_bytes, own.row_bytes};
      loop_.rings_end_ += loop_.layout().ring_slots * slot_bytes;
    }
    return *ring;
  }

  void locate(Use& use) {
    const auto& [buffer, offset_bytes, previous_step] = use.place;
    if (buffer == kNoBuffer) return;
    const Buffer& own = buffer_at(buffer);
    const bool slot_before = use.address.slot_before;
    use.address = is_invariant(buffer) ? ports_[own.port] : ring_of(buffer);
    use.address.offset_bytes += offset_bytes - (previous_step ? own.history * own.row_bytes : 0);
    use.address.slot_before = slot_before;
  }

  void add_segments(Chain& chain, Group group) {
    bool starts_pass = true;
    for (Command& command :
         pack_commands(std::move(group.instructions), group.pace, setting_.thresholds)) {
      for_each_use(command, [&](Use& use) { locate(use); });
      // Where no slot comes round again, it decides the position too.
      const bool is_captured =
          !reads_position(command) || loop_.plan_->blocks() <= loop_.layout().ring_slots;
      if (chain.segments.empty() || chain.segments.back().is_captured != is_captured) {
        chain.segments.push_back({{}, is_captured});
        starts_pass = true;
      }
      Script& script = chain.segments.back().script;
      if (std::exchange(starts_pass, false)) script.push_back({group.pace, {}});
      script.back().commands.push_back(std::move(command));
    }
  }

  // history_at() in a given slot, for a command outside the tasks.
  [[nodiscard]] Use fixed_history(int state, Index slot, Index step) {
    Use use = history_at(state, step);
    locate(use);
    return {.address = {.offset_bytes = use.address.offset_bytes + slot * use.address.slot_bytes}};
  }

  void add_borders() {
    const sched::OpTask last = loop_.plan_->task_for(0, loop_.plan_->blocks() - 1);
    std::vector<Instruction> before;
    std::vector<Instruction> after;
    for (const auto& [state, input, output] : flat().links) {
      before.push_back(make_copy({.address = ports_[input]},
                                 fixed_history(state, loop_.layout().ring_slots - 1, block_),
                                 history_type(state)));
      after.push_back(make_copy(fixed_history(state, last.slot, last.count),
                                {.address = output_port(output)}, history_type(state)));
    }
    const auto once = [&](std::vector<Instruction>& copies) {
      return Pass{Pace::kOnce, pack_commands(fuse_maps(std::move(copies), Pace::kOnce), Pace::kOnce,
                                             setting_.thresholds)};
    };
    loop_.prologue_ = once(before);
    loop_.epilogue_ = once(after);
  }

  DeviceLoop& loop_;
  const ir::StepNet& net_;
  const std::vector<Address>& ports_;
  const Setting& setting_;
  NetCode code_;
  int block_ = 1;
  std::vector<std::vector<Group>> groups_;  // For each chain.
  std::vector<bool> is_imported_;
  std::vector<std::optional<Address>> rings_;
};

DeviceLoop::DeviceLoop(const ir::StepNet& net, const std::vector<Address>& ports, Index rings_at,
                       const Setting& setting)
    : rings_end_(rings_at) {
  Compiler(*this, net, ports, setting).run();
}

void DeviceLoop::issue(Context& context, bool tf32, const ops::RunContext* run) const {
  plan_->issue(context.streams(), context.events(), [&](const sched::OpTask& task) {
    if (run != nullptr && run->interrupter != nullptr) run->interrupter->check();
    const Frame frame{context.arena(), task, layout().ring_slots, tf32};
    for (const Segment& segment : chains_[task.op].segments) {
      const auto put = [&] { enqueue(segment.script, frame, *context.streams()[task.stream]); };
      segment.is_captured ? context.play(&segment, task, put) : put();
    }
  });
}

DeviceNetReport DeviceLoop::report() const {
  DeviceNetReport net = layout();
  for (std::size_t i = 0; i < chains_.size(); ++i) {
    net.chains[i].nodes = chains_[i].nodes;
    for (const Segment& segment : chains_[i].segments)
      net.chains[i].launches += count_launches(segment.script, net.block_steps);
  }
  return net;
}

}  // namespace rondel::cuda
