#include "session/workspace.h"

#include <algorithm>
#include <utility>

#include "session/engine.h"

namespace rondel::runtime {

Workspace::Workspace(const Engine& engine, std::optional<std::size_t> capacity)
    : PlanRunner(engine.target().threads),
      engine_(engine),
      capacity_(capacity.value_or(32)),
      keeps_all_(capacity.has_value()) {}

std::span<const InputBuffer> Workspace::view(const NamedTensors& feeds) {
  viewed_.clear();
  for (const auto& [name, tensor] : feeds) viewed_.push_back(buffer_of(name, tensor));
  return viewed_;
}

Workspace::Recent::iterator Workspace::find(const CallForm& form) {
  key_.assign({reinterpret_cast<Index>(form.stream), form.frames.value_or(-1),
               form.streams.value_or(-1), form.on_one_thread ? 1 : 0});
  for (const auto& argument : arguments) {
    key_.push_back(argument ? std::ssize(argument->shape) : -1);
    if (argument) key_.insert(key_.end(), argument->shape.begin(), argument->shape.end());
  }
  return std::ranges::find_if(recent_, [&](const auto& cached) { return cached->key == key_; });
}

std::shared_ptr<const CachedPlan> Workspace::recall(const CallForm& form) {
  const auto found = find(form);
  if (found == recent_.end()) return nullptr;
  std::rotate(recent_.begin(), found, found + 1);
  return recent_[0];
}

std::shared_ptr<const CachedPlan> Workspace::remember(const CallForm& form, CachedPlan cached) {
  if (const auto old = find(form); old != recent_.end()) recent_.erase(old);
  // A large model's plans take as much memory as its work does, so fewer of them are kept.
  constexpr std::size_t kKernelsPerWeight = 6;
  const std::size_t kernels = cached.plan ? cached.plan->program.own_kernels() : 0;
  cached.weight =
      keeps_all_ ? 1 : std::clamp<std::size_t>(kernels / kKernelsPerWeight, 1, capacity_ / 2);
  std::size_t total = cached.weight;
  const auto is_over = [&](const auto& old) { return (total += old->weight) > capacity_; };
  recent_.erase(std::ranges::find_if(recent_, is_over), recent_.end());
  cached.key = key_;
  return *recent_.insert(recent_.begin(), std::make_shared<const CachedPlan>(std::move(cached)));
}

std::shared_ptr<const CachedPlan> Workspace::plan_for(const CallForm& form,
                                                      const ops::RunContext* context) {
  std::shared_ptr<const CachedPlan> known = recall(form);
  // A plan through a loop holds that loop's results, so it serves one call.
  const auto runs_a_loop = [](const Probe& probe) { return probe.plan->source->loop != nullptr; };
  if (!known || std::ranges::any_of(known->probes, runs_a_loop))
    return remember(form, resolve(form, {}, context));
  for (auto probe = known->probes.begin(); probe != known->probes.end(); ++probe) {
    clear_results(*probe->plan);
    run(*probe->plan, context);
    const Tensor& old = probe->answer;
    const std::span<const std::byte> answer(results[0], old.bytes().size());
    if (std::ranges::equal(answer, old.bytes())) continue;
    std::vector<Probe> probes(known->probes.begin(), probe);
    probes.push_back({probe->plan, Tensor::copy_bytes(old.dtype(), old.shape(), answer)});
    return remember(form, resolve(form, std::move(probes), context));
  }
  return known;
}

CachedPlan Workspace::resolve(const CallForm& form, std::vector<Probe> probes,
                              const ops::RunContext* context) {
  PlanRequest request{arguments, form.stream != nullptr ? &engine_.stream_specs().model_for(
                                                              engine_, *form.stream, arguments)
                                                        : &engine_.model()};
  for (const Probe& probe : probes) request.answers.push_back(probe.answer);
  // A single call's plan comes first in any case, so that every form shares its probes.
  CachedPlan cached{{}, std::move(probes)};
  cached.plan = engine_.planner().resolve(request, *this, context, &cached.probes);
  if (form.stream == nullptr) return cached;

  std::vector<TensorType> states;
  for (const StatePair& pair : form.stream->pairs) {
    if (const auto& given = arguments[pair.input])
      cached.given_states.push_back(type_of_buffer(*given));
    states.push_back(cached.plan->output_types[pair.output]);
  }
  cached.keeps_shapes = states == cached.given_states;
  cached.states = std::make_shared<const std::vector<TensorType>>(std::move(states));
  if (!form.frames && !form.streams) return cached;
  if (form.frames) request.states = form.stream->pairs;
  request.frames = form.frames;
  request.streams = form.streams;
  request.on_one_thread = form.on_one_thread;
  cached.plan = engine_.planner().resolve(request, *this, context);
  return cached;
}

SpareWorkspaces::~SpareWorkspaces() {
  for (const auto& slot : slots_) delete slot.load();
}

SpareWorkspaces::Lease SpareWorkspaces::lease(const Engine& engine) {
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    if (slots_[slot].load(std::memory_order_relaxed) == nullptr) continue;  // Relaxed: a hint.
    // Acquire: pairs with GiveBack, so the last call's writes to the workspace are over.
    if (Workspace* spare = slots_[slot].exchange(nullptr, std::memory_order_acquire))
      return {spare, {this, slot}};
  }
  return {new Workspace(engine), {this, 0}};
}

void SpareWorkspaces::GiveBack::operator()(Workspace* workspace) const noexcept {
  auto& slots = spares->slots_;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    Workspace* empty = nullptr;
    // Release: pairs with lease().
    if (slots[(slot + i) % slots.size()].compare_exchange_strong(empty, workspace,
                                                                 std::memory_order_release)) {
      return;
    }
  }
  delete workspace;
}

}  // namespace rondel::runtime
