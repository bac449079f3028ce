#include "compile/program.h"

#include <algorithm>

#include "compile/recorder.h"
#include "sched/pool.h"
#include "sched/serial_executor.h"
#include "sched/threaded_executor.h"

namespace rondel::runtime {
namespace {

using ir::Flow;
using Kind = Buffer::Kind;

}  // namespace

// One run: turns the executor's tasks into kernel calls.
class Program::Runner : public sched::OperatorRunner {
 public:
  Runner(const Program& program, const ops::Call& outer, Index outer_step)
      : program_(program),
        flat_(program.flat()),
        layout_(*program.layout_),
        outer_(outer),
        outer_step_(outer_step),
        links_(static_cast<int>(program.flat().links.size())),
        block_(program.arrangement().schedule.block_steps()),
        slots_(program.arrangement().schedule.ring_slots()),
        threads_(std::min(outer.threads, program.arrangement().kernel_threads)) {}

  void run(const sched::OpTask& task) const override {
    if (task.op < links_) return bind(flat_.links[task.op], task);
    check_for_interruption();
    program_.compiled(task.op - links_).kernel.run(call_for(task));
  }

  void start(const sched::OpTask& task, const sched::Completion& done) const override {
    check_for_interruption();
    program_.compiled(task.op - links_).kernel.start(call_for(task), done);
  }

  void copy_final_states() const {
    const Index steps = program_.steps_;
    for (const StateLink& link : flat_.links) {
      const std::byte* last =
          steps == 0 ? initial(link) : history_before(link, (steps - 1) % (slots_ * block_) + 1);
      std::copy_n(last, history_bytes(link), outer_.out<std::byte>(link.output, outer_step_));
    }
  }

 private:
  void check_for_interruption() const {
    if (outer_.context != nullptr && outer_.context->interrupter != nullptr)
      outer_.context->interrupter->check();
  }

  [[nodiscard]] ops::Call call_for(const sched::OpTask& task) const noexcept {
    const int index = task.op - links_;
    const FlatOp& op = flat_.ops[index];
    const Extent& own = layout_.memory.scratch[index];
    std::byte* scratch = outer_.scratch + own.offset_bytes + task.slot * own.slot_bytes;
    auto* operands = reinterpret_cast<ops::Operand*>(scratch);
    const Index position = task.position();
    const Layout::Address* addresses = layout_.addresses.data() + layout_.first_address[index];
    const std::size_t count = op.inputs.size() + op.outputs.size();
    for (std::size_t i = 0; i < count; ++i)
      operands[i] = {locate(addresses[i], task, position), addresses[i].extent.step_bytes};
    return {.inputs = operands,
            .outputs = operands + op.inputs.size(),
            .steps = task.count,
            .position = position,
            .scratch = scratch + operand_table_bytes(op),
            .threads = threads_,
            .context = outer_.context,
            .total_steps = task.total_steps};
  }

  [[nodiscard]] std::byte* locate(const Layout::Address& address, const sched::OpTask& task,
                                  Index position) const noexcept {
    const Extent& e = address.extent;
    if (address.kind <= Kind::kState) {
      return outer_.scratch + e.offset_bytes + task.slot * e.slot_bytes + task.lead * e.step_bytes;
    }
    if (address.kind == Kind::kConstant) return const_cast<std::byte*>(address.constant);
    const ops::Operand& port =
        (address.kind == Kind::kInput ? outer_.inputs : outer_.outputs)[address.port];
    const Index row = e.step_bytes < 0 ? position - (task.total_steps - 1) : position;
    return port.data + (outer_step_ * port.step_bytes + e.offset_bytes + row * e.step_bytes);
  }

  [[nodiscard]] Index history_bytes(const StateLink& link) const noexcept {
    return flat_.buffers[link.buffer].history * layout_.sizes.row_bytes[link.buffer];
  }
  [[nodiscard]] std::byte* history_before(const StateLink& link, Index row) const noexcept {
    const Extent& ring = layout_.memory.buffers[link.buffer];
    return outer_.scratch + (ring.offset_bytes + row * ring.step_bytes - history_bytes(link));
  }
  [[nodiscard]] const std::byte* initial(const StateLink& link) const noexcept {
    return outer_.in<std::byte>(link.input, outer_step_);
  }

  // A step's history is the rows before its own. Only where the ring starts or wraps do those have
  // to be filled.
  void bind(const StateLink& link, const sched::OpTask& task) const {
    if (task.slot != 0 || task.lead != 0) return;
    const std::byte* previous =
        task.position() == 0 ? initial(link) : history_before(link, slots_ * block_);
    std::copy_n(previous, history_bytes(link), history_before(link, 0));
  }

  const Program& program_;
  const FlatNet& flat_;
  const Layout& layout_;
  const ops::Call& outer_;
  Index outer_step_;
  int links_;
  Index block_;
  Index slots_;
  int threads_;
};

// The same, for a run that is being profiled.
class Program::TimedRunner final : public Runner, public sched::TaskObserver {
 public:
  TimedRunner(const Program& program, const ops::Call& outer, Index outer_step, int net)
      : Runner(program, outer, outer_step),
        recorder_(*outer.context->recorder),
        net_(net),
        times_operators_(recorder_.times_each_call() || program.steps_ == 1) {}

  void run(const sched::OpTask& task) const override {
    if (!times_operators_) return Runner::run(task);
    recorder_.time_operator(net_, task, [&] { Runner::run(task); });
  }

  void observe(const sched::OpTask& task, FunctionRef<void()> work) const override {
    recorder_.time_task(net_, task, work);
  }

 private:
  ops::Recorder& recorder_;
  int net_;
  bool times_operators_;
};

Layout::Layout(const ScheduledNet& scheduled, Sizes planned)
    : sizes(std::move(planned)),
      memory(plan_memory(scheduled.flat, sizes, scheduled.arrangement, scheduled.max_steps)) {
  const auto address_of = [&](const Place& place) -> Address {
    const Buffer& buffer = scheduled.flat.buffers[place.buffer];
    if (buffer.kind == Kind::kConstant)
      return {buffer.kind, 0, buffer.constant + place.offset_bytes, {}};
    const Index row_bytes = sizes.row_bytes[place.buffer];
    Extent extent = memory.buffers[place.buffer];
    if (buffer.flow == Flow::kForward) extent.step_bytes = row_bytes;
    if (buffer.flow == Flow::kBackward) extent.step_bytes = -row_bytes;
    extent.offset_bytes +=
        place.offset_bytes - (place.previous_step ? buffer.history * row_bytes : 0);
    return {buffer.kind, buffer.port, nullptr, extent};
  };
  first_address.reserve(scheduled.flat.ops.size());
  for (const FlatOp& op : scheduled.flat.ops) {
    first_address.push_back(static_cast<int>(addresses.size()));
    for (const Place& place : op.inputs) addresses.push_back(address_of(place));
    for (const Place& place : op.outputs) addresses.push_back(address_of(place));
  }
}

std::size_t Program::own_kernels() const noexcept {
  if (!replacements_) return 0;
  std::size_t count = replacements_->own.size();
  for (const FlatOp& op : replacements_->own) {
    for (const auto& net : op.nets) count += net->own_kernels();
  }
  return count;
}

void Program::run(const ops::Call& call, Index step) const {
  const ops::Recorder* recorder = call.context != nullptr ? call.context->recorder : nullptr;
  const int net = recorder != nullptr ? recorder->net_of(*this) : -1;
  if (net < 0) return execute(Runner(*this, call, step), call.threads, nullptr);
  ops::Call timed = call;
  if (!recorder->allows_threads()) timed.threads = 1;
  const TimedRunner runner(*this, timed, step, net);
  execute(runner, timed.threads, &runner);
}

void Program::execute(const Runner& runner, int threads,
                      const sched::TaskObserver* observer) const {
  const sched::Run run{arrangement().schedule, runner, steps_,
                       runs_backwards() ? sched::Direction::kBackward : sched::Direction::kForward,
                       observer};
  if (scheduled_->is_reference && observer == nullptr) {
    run_serial(run);
  } else if (const int seats = std::min(threads, arrangement().seats);
             seats > 1 || (arrangement().schedule.has_async() && !scheduled_->is_reference)) {
    sched::reserve_workers(std::min(threads, seats * arrangement().kernel_threads) - 1);
    run_threaded(run, seats);
  } else {
    run_blocks(run);
  }
  runner.copy_final_states();
}

}  // namespace rondel::runtime
