#include "compile/net_compiler.h"

#include <algorithm>
#include <bit>

#include "base/fail.h"
#include "base/interruption.h"
#include "compile/fuse_maps.h"
#include "compile/fuse_projections.h"
#include "kernels/narrow.h"
#include "primitives/fused_cell.h"
#include "primitives/movement.h"

namespace rondel::runtime {
namespace {

constexpr std::size_t kMaxPrototypes = 8;
// Placing memory takes as long as a small model's run, so a net of one step keeps its layout for as
// long as that fits. One that is no larger than this gets twice the room that it needs.
constexpr Index kMaxRoomyBytes = 1 << 16;

int power_of(Index length) noexcept {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(length)));
}

// Runs the only net, or with two the one that the first input picks.
ops::Kernel kernel_for(const std::vector<std::shared_ptr<const Program>>& nets) {
  // The op that holds the kernel holds the nets too.
  const Program* first = nets.front().get();
  const Program* second = nets.size() == 1 ? nullptr : nets.back().get();
  ops::Kernel kernel{.run = ops::each_step([first, second](const ops::Call& call, Index step) {
                       if (second == nullptr) return first->run(call, step);
                       ops::Call rest = call;
                       ++rest.inputs;
                       (*call.in<std::uint8_t>(0, step) != 0 ? first : second)->run(rest, step);
                     })};
  for (const auto& net : nets) {
    kernel.scratch_bytes = std::max(kernel.scratch_bytes, net->arena_bytes());
    for (const FlatOp& op : net->flat().ops) kernel.is_divided |= op.kernel.is_divided;
    kernel.step_ns = std::max(kernel.step_ns, net->arrangement().one_thread_ns);
    kernel.threaded_ns = std::max(kernel.threaded_ns, net->arrangement().estimate_ns);
  }
  return kernel;
}

// With the precision that the node's annotation asks for, if any.
ops::Target target_for(const ir::Node& node, ops::Target target) {
  if (!node.annotation) return target;
  const bool is_cell = node.as<ops::FusedCell>() != nullptr;
  const std::string& name =
      is_cell ? node.annotation->recurrent_precision : node.annotation->precision;
  target.precision = kernels::precision_named(name).value_or(target.precision);
  return target;
}

}  // namespace

NetCompiler::NetCompiler(std::shared_ptr<const ir::StepNet> net, const ops::Target& target,
                         const Preferences& preferences)
    : net_(std::move(net)), target_(target), preferences_(preferences) {
  // Only the outermost loop uses the executor's threads.
  ops::Target nested = target;
  if (net_->steps > 1 && !net_->holds_segments) nested.threads = 1;
  const ir::Graph& body = net_->body;
  for (const ir::Node& node : body.nodes) {
    const auto add_net = [&](std::shared_ptr<const ir::StepNet> inner) {
      inner_[&node].push_back(std::make_unique<NetCompiler>(std::move(inner), nested, preferences));
    };
    if (auto inner = std::dynamic_pointer_cast<const ir::StepNet>(node.operation)) {
      add_net(std::move(inner));
    } else if (const auto* branches = node.as<ir::Branches>()) {
      add_net(std::make_shared<ir::StepNet>(single_step(branches->if_true)));
      add_net(std::make_shared<ir::StepNet>(single_step(branches->if_false)));
    }
    symbols_ |= symbols_of(node);
    for (const ir::ValueId output : node.outputs) {
      if (body.symbols(output) != 0) sized_.emplace_back(&node, output);
    }
  }
  for (const ir::Values* ports : {&body.inputs, &body.outputs}) {
    for (const ir::ValueId port : *ports) symbols_ |= body.symbols(port);
  }
}

SymbolSet NetCompiler::symbols_of(const ir::Node& node) const {
  SymbolSet all = ops::Signature(net_->body, node).symbols();
  if (const auto found = inner_.find(&node); found != inner_.end()) {
    for (const auto& inner : found->second)
      all |= inner->symbols_ | inner->net_->length().symbols();
  }
  return all;
}

FlatOp NetCompiler::compile(const ir::Node& node, const Binding& binding) const {
  check_interruption();
  FlatOp op;
  if (const auto found = inner_.find(&node); found != inner_.end()) {
    for (const auto& inner : found->second)
      op.nets.push_back(std::make_shared<const Program>(inner->bind(binding)));
    op.kernel = kernel_for(op.nets);
    return op;
  }
  try {
    const auto& primitive = static_cast<const ops::Primitive&>(*node.operation);
    const ops::Target target = target_for(node, target_);
    op.kernel = symbols_ == 0 ? primitive.compile({net_->body, node}, target)
                              : primitive.compile({net_->body, node, binding}, target);
  } catch (const std::exception&) {
    throw current_error(node.label);
  }
  return op;
}

void NetCompiler::check_sizes(const Binding& binding) const {
  for (const auto& [node, output] : sized_) {
    const ir::Value& value = net_->body.values[output];
    if (bound_bytes(value, binding) <= target_.limits.max_tensor_bytes) continue;
    try {
      check_tensor(target_.limits, {value.type.dtype, binding(value.dims)});
    } catch (const Error&) {
      throw current_error(node->label);
    }
  }
}

bool NetCompiler::is_near(const Prototype& prototype, const Binding& binding,
                          Index steps) const noexcept {
  for (SymbolSet rest = symbols_; rest != 0; rest &= rest - 1) {
    const int place = binding.table().places()[std::countr_zero(rest)];
    if (power_of(prototype.lengths[place]) != power_of(binding.lengths()[place])) return false;
  }
  return power_of(prototype.steps) == power_of(steps);
}

Program NetCompiler::make_prototype(const Binding& binding, Index steps) const {
  const auto compile_whole = [&](const ir::Graph& /*body*/, const ir::Node& node) {
    FlatOp op = compile(node, binding);
    op.label = node.label;
    op.annotation = node.annotation;
    op.symbols = symbols_of(node);
    op.node = &node;
    return op;
  };
  FlatNet flat = flatten(*net_, compile_whole, &binding);
  // The reference and the finest partition keep every operator apart.
  const bool is_reference = preferences_.strategy == Strategy::kSerial;
  if (!is_reference && preferences_.partition != Partition::kSingleOperators) {
    fuse_projections(flat);
    fuse_maps(flat, target_.kernels);
  }
  check_interruption();
  Arrangement arrangement = arrange(flat, *net_, steps, target_.threads, preferences_);
  check_interruption();

  Sizes sizes;
  for (const Buffer& buffer : flat.buffers) sizes.row_bytes.push_back(buffer.row_bytes);
  for (const FlatOp& op : flat.ops) sizes.scratch_bytes.push_back(op.kernel.scratch_bytes);
  const auto reads = [&](ir::Flow flow) { return std::ranges::count(net_->input_flows, flow) > 0; };
  const auto scheduled = std::make_shared<const ScheduledNet>(
      ScheduledNet{net_, std::move(flat), std::move(arrangement),
                   net_->length().is_constant() ? steps : (Index{1} << power_of(steps)) - 1,
                   is_reference, reads(ir::Flow::kBackward) && !reads(ir::Flow::kForward)});
  const auto layout = std::make_shared<const Layout>(*scheduled, std::move(sizes));
  auto prototype = std::make_shared<Prototype>(Prototype{
      {binding.lengths().begin(), binding.lengths().end()}, steps, scheduled, layout, layout});

  const auto lock = mutex_.lock_or_reset(prototypes_);
  std::erase_if(prototypes_, [&](const auto& old) { return is_near(*old, binding, steps); });
  if (prototypes_.size() == kMaxPrototypes) prototypes_.pop_back();
  prototypes_.insert(prototypes_.begin(), std::move(prototype));
  return {scheduled, layout, nullptr, steps};
}

std::shared_ptr<const Program::Replacements> NetCompiler::recompile(const FlatNet& flat,
                                                                    SymbolSet changed,
                                                                    const Binding& binding) const {
  const auto has_changed = [&](const FlatOp& op) { return (op.symbols & changed) != 0; };
  const auto ops = std::make_shared<Program::Replacements>();
  ops->own.reserve(std::ranges::count_if(flat.ops, has_changed));  // `all` points into it.
  ops->all.reserve(flat.ops.size());
  for (const FlatOp& op : flat.ops) {
    if (!has_changed(op)) {
      ops->all.push_back(&op);
    } else if (op.node != nullptr) {
      ops->all.push_back(&ops->own.emplace_back(compile(*op.node, binding)));
    } else if (op.copied != ir::kAbsent) {
      ops->all.push_back(&ops->own.emplace_back(
          FlatOp{{}, ops::copy_kernel(bound_bytes(net_->body.values[op.copied], binding))}));
    } else {
      return nullptr;
    }
  }
  return ops;
}

bool NetCompiler::has_room(const Layout& layout, const FlatNet& flat,
                           const Program::Replacements& ops, const Binding& binding) const {
  for (std::size_t i = 0; i < flat.buffers.size(); ++i) {
    const Buffer& buffer = flat.buffers[i];
    if (buffer.kind == Buffer::Kind::kTemporary &&
        bound_bytes(net_->body.values[buffer.value], binding) > layout.sizes.row_bytes[i])
      return false;
  }
  for (std::size_t i = 0; i < ops.all.size(); ++i) {
    if (ops.all[i]->kernel.scratch_bytes > layout.sizes.scratch_bytes[i]) return false;
  }
  return true;
}

std::shared_ptr<const Layout> NetCompiler::lay_out(const ScheduledNet& scheduled,
                                                   const Program::Replacements& ops,
                                                   const Binding& binding, Index spare,
                                                   const Sizes* least) const {
  Sizes sizes;
  for (const Buffer& buffer : scheduled.flat.buffers) {
    const ir::Value* value =
        buffer.value != ir::kAbsent ? &net_->body.values[buffer.value] : nullptr;
    sizes.row_bytes.push_back(value != nullptr && !value->dims.empty()
                                  ? spare * bound_bytes(*value, binding)
                                  : buffer.row_bytes);
  }
  for (const FlatOp* op : ops.all)
    sizes.scratch_bytes.push_back((op->nets.empty() ? spare : 1) * op->kernel.scratch_bytes);
  if (least != nullptr) {
    const auto larger = [](Index a, Index b) { return std::max(a, b); };
    std::ranges::transform(sizes.row_bytes, least->row_bytes, sizes.row_bytes.begin(), larger);
    std::ranges::transform(sizes.scratch_bytes, least->scratch_bytes, sizes.scratch_bytes.begin(),
                           larger);
  }
  return std::make_shared<const Layout>(scheduled, std::move(sizes));
}

Program NetCompiler::bind(const Binding& binding) const {
  check_sizes(binding);
  const Index steps = binding(net_->length());
  auto lock = mutex_.lock_or_reset(prototypes_);
  const auto found = std::ranges::find_if(
      prototypes_, [&](const auto& own) { return is_near(*own, binding, steps); });
  if (found == prototypes_.end()) {
    lock.unlock();
    return make_prototype(binding, steps);
  }
  std::rotate(prototypes_.begin(), found, found + 1);
  const std::shared_ptr<Prototype> prototype = prototypes_[0];
  std::shared_ptr<const Layout> layout = prototype->roomy_layout;
  lock.unlock();

  const ScheduledNet& scheduled = *prototype->scheduled;
  const SymbolSet changed =
      symbols_ & binding.table().differences(prototype->lengths, binding.lengths());
  if (changed == 0) return {prototype->scheduled, prototype->layout, nullptr, steps};
  auto ops = recompile(scheduled.flat, changed, binding);
  if (!ops) return make_prototype(binding, steps);
  // With several steps, a size is also the stride from one row to the next, so it must be exact.
  if (steps != 1 || !scheduled.flat.links.empty()) {
    layout = lay_out(scheduled, *ops, binding, 1, nullptr);
  } else if (!has_room(*layout, scheduled.flat, *ops, binding)) {
    const Index roomy_bytes = std::min(kMaxRoomyBytes, target_.limits.max_memory_bytes / 16);
    const Index spare = layout->memory.arena_bytes <= roomy_bytes ? 2 : 1;
    // With one length, that keeps the layout at what the longest call so far has needed.
    const bool grows = std::has_single_bit(changed);
    layout = lay_out(scheduled, *ops, binding, spare, grows ? &layout->sizes : nullptr);
    if (layout->memory.arena_bytes > target_.limits.max_memory_bytes / 16) {
      layout = lay_out(scheduled, *ops, binding, 1, nullptr);
    } else {
      lock = mutex_.lock_or_reset(prototypes_);
      prototype->roomy_layout = layout;
    }
  }
  return {prototype->scheduled, std::move(layout), std::move(ops), steps};
}

}  // namespace rondel::runtime
