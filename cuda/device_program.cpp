#include "cuda/device_program.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compile/region.h"

namespace rondel::cuda {

void DeviceSession::with_context(FunctionRef<void(Context&)> run) {
  std::unique_ptr<Context> context;
  if (const auto lock = mutex_.lock_or_reset(spare_); !spare_.empty()) {
    context = std::move(spare_.back());
    spare_.pop_back();
  }
  if (!context) context = std::make_unique<Context>(*device_);
  run(*context);
  const auto lock = mutex_.lock_or_reset(spare_);
  spare_.push_back(std::move(context));
}

// The arena holds the inputs, the outputs, the temporaries, and the rings of one loop at a time.
class DeviceProgram::Compiler {
 public:
  Compiler(DeviceProgram& program, const ir::StepNet& net, const Setting& setting)
      : program_(program), net_(net), setting_(setting), code_(net, setting) {}

  void run() {
    translate_operators();
    std::vector<bool> is_read(code_.flat().buffers.size(), false);
    for (std::size_t i = 0; i < is_read.size(); ++i)
      is_read[i] = code_.flat().buffers[i].kind == runtime::Buffer::Kind::kOutput;
    for (Section& section : sections_) {
      section.instructions = fuse_maps(std::move(section.instructions), Pace::kOnce);
      mark_reads(section.instructions, is_read);
      mark_reads(section.ports.instructions, is_read);
    }
    std::vector<Command*> timeline;
    for (Section& section : sections_) {
      drop_unread_stores(section.instructions, is_read);
      section.commands =
          pack_commands(std::move(section.instructions), Pace::kOnce, setting_.thresholds);
      for (Command& command : section.commands) timeline.push_back(&command);
      timeline.push_back(&section.ports);
    }
    place_ports();
    place_temporaries(timeline);
    assemble();
  }

 private:
  // Work on stream 0, and the loop that follows it, unless it is the last.
  struct Section {
    std::vector<Instruction> instructions;
    std::vector<Command> commands;
    const ir::StepNet* loop = nullptr;
    Command ports{{Instruction{}}};  // Stands for the loop, with a use for each of its ports.
  };

  void translate_operators() {
    sections_.emplace_back();
    for (int op = 0; op < std::ssize(code_.flat().ops); ++op) {
      Section& section = sections_.back();
      if (code_.node(op) != nullptr) section.loop = code_.node(op)->as<ir::StepNet>();
      if (section.loop == nullptr) {
        std::ranges::move(code_.instructions(op, 1), std::back_inserter(section.instructions));
        continue;
      }
      std::vector<Use>& uses = section.ports.instructions[0].uses;
      for (const runtime::Place& place : code_.flat().ops[op].inputs)
        code_.bind(uses.emplace_back(), place);
      for (const runtime::Place& place : code_.flat().ops[op].outputs)
        uses.push_back({.operand = {.is_written = true}, .place = place});
      sections_.emplace_back();
    }
  }

  Index claim(Index bytes) { return std::exchange(end_, end_ + round_up(bytes, kAlignmentBytes)); }

  void place_ports() {
    const auto place = [&](const ir::Values& values, std::vector<Range>& ports) {
      const Index begin = end_;
      for (const ir::ValueId value : values) {
        const Index bytes = net_.body.type(value).bytes();
        const Index at = claim(bytes);
        ports.push_back({at, at + bytes});
      }
      return Range{begin, ports.empty() ? begin : ports.back().end};
    };
    program_.all_inputs_ = place(net_.body.inputs, program_.inputs_);
    program_.all_outputs_ = place(net_.body.outputs, program_.outputs_);
    program_.needs_.pinned_bytes = end_;
    for (const runtime::Buffer& buffer : code_.flat().buffers) {
      Index& offset = offsets_.emplace_back(-1);
      if (buffer.kind == runtime::Buffer::Kind::kInput)
        offset = program_.inputs_[buffer.port].begin;
      if (buffer.kind == runtime::Buffer::Kind::kOutput)
        offset = program_.outputs_[buffer.port].begin;
    }
  }

  // All of the timeline is in order, so a buffer's memory is free after the last command to use it.
  void place_temporaries(const std::vector<Command*>& timeline) {
    std::map<int, const Command*> last_user;
    for (Command* command : timeline)
      for_each_use(*command, [&](const Use& use) { last_user[use.place.buffer] = command; });
    runtime::Region region;
    for (Command* command : timeline) {
      for_each_use(*command, [&](Use& use) {
        const int buffer = use.place.buffer;
        if (buffer == kNoBuffer) return;
        if (offsets_[buffer] < 0) {
          const Index bytes = round_up(code_.flat().buffers[buffer].row_bytes, kAlignmentBytes);
          offsets_[buffer] = end_ + region.take(bytes, last_user[buffer]);
        }
        use.address.offset_bytes = offsets_[buffer] + use.place.offset_bytes;
      });
      region.finish(command);
    }
    end_ += region.size();
  }

  void assemble() {
    Needs& needs = program_.needs_;
    needs.arena_bytes = end_;
    program_.scripts_.emplace_back();
    for (Section& section : sections_) {
      program_.scripts_.back().push_back({Pace::kOnce, std::move(section.commands)});
      if (section.loop == nullptr) continue;
      std::vector<Address> ports;
      for_each_use(section.ports, [&](const Use& use) { ports.push_back(use.address); });
      const DeviceLoop& loop = program_.loops_.emplace_back(*section.loop, ports, end_, setting_);
      program_.scripts_.back().push_back(loop.prologue());
      program_.scripts_.push_back({loop.epilogue()});
      needs.arena_bytes = std::max(needs.arena_bytes, loop.rings_end());
      needs.streams = std::max(needs.streams, loop.layout().streams);
      needs.events = std::max(needs.events, loop.layout().events);
    }
  }

  DeviceProgram& program_;
  const ir::StepNet& net_;
  const Setting& setting_;
  NetCode code_;
  std::vector<Section> sections_;
  std::vector<Index> offsets_;  // For each buffer, or -1 until it has one.
  Index end_ = 0;
};

DeviceProgram::DeviceProgram(ir::Graph graph, std::shared_ptr<DeviceSession> session, Index lanes)
    : session_(std::move(session)) {
  const ir::StepNet net = single_step(std::move(graph));
  const Setting setting = session_->setting(lanes, constants_);
  Compiler(*this, net, setting).run();
}

void DeviceProgram::run(const ops::Call& call, Index step) const {
  session_->with_context([&](Context& context) {
    context.prepare(shared_from_this(), needs_);
    std::byte* pinned = context.pinned();
    for (int i = 0; i < std::ssize(inputs_); ++i)
      std::copy_n(call.in<std::byte>(i, step), inputs_[i].size(), pinned + inputs_[i].begin);

    Stream& stream = *context.streams()[0];
    const Frame frame{.arena = context.arena(), .tf32 = session_->options().tf32};
    const auto cross = [&](std::byte* to, const std::byte* from, Range range) {
      if (range.size() > 0) stream.copy(to + range.begin, from + range.begin, range.size());
    };
    for (std::size_t i = 0; i < scripts_.size(); ++i) {
      const bool is_last = i == loops_.size();
      const auto put = [&] {
        if (i == 0) cross(frame.arena, pinned, all_inputs_);
        enqueue(scripts_[i], frame, stream);
        if (is_last) cross(pinned, frame.arena, all_outputs_);
      };
      count_launches(scripts_[i], 1) > 0 ? context.play(&scripts_[i], frame.task, put) : put();
      if (!is_last) loops_[i].issue(context, frame.tf32, call.context);
    }
    stream.synchronise();

    for (int i = 0; i < std::ssize(outputs_); ++i)
      std::copy_n(pinned + outputs_[i].begin, outputs_[i].size(), call.out<std::byte>(i, step));
  });
}

DevicePartReport DeviceProgram::report() const {
  DevicePartReport part{{}, 0, all_inputs_.size(), all_outputs_.size(), needs_.arena_bytes, {}};
  for (const Script& script : scripts_) part.launches += count_launches(script, 1);
  for (const DeviceLoop& loop : loops_) part.nets.push_back(loop.report());
  return part;
}

}  // namespace rondel::cuda
