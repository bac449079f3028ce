#include "session/workspace.h"

#include <algorithm>
#include <utility>

#include "base/flush_denormals.h"
#include "session/engine.h"

namespace rondel::runtime {

std::span<const InputBuffer> Workspace::view(const NamedTensors& feeds) {
  viewed_.clear();
  for (const auto& [name, tensor] : feeds) viewed_.push_back(buffer_of(name, tensor));
  return viewed_;
}

Workspace::Routes::iterator Workspace::find(const CallForm& form) {
  key_.assign({reinterpret_cast<Index>(form.stream), form.frames.value_or(-1),
               form.streams.value_or(-1), form.on_one_thread ? 1 : 0});
  for (const auto& argument : arguments) {
    key_.push_back(argument ? std::ssize(argument->shape) : -1);
    if (argument) key_.insert(key_.end(), argument->shape.begin(), argument->shape.end());
  }
  return std::ranges::find_if(routes_, [&](const auto& route) { return route->key == key_; });
}

std::shared_ptr<const CachedPlan> Workspace::recall(const CallForm& form) {
  const auto found = find(form);
  if (found == routes_.end()) return nullptr;
  std::rotate(routes_.begin(), found, found + 1);
  return routes_[0];
}

std::shared_ptr<const CachedPlan> Workspace::remember(const CallForm& form, CachedPlan route) {
  if (const auto old = find(form); old != routes_.end()) routes_.erase(old);
  if (routes_.size() == max_routes_) routes_.pop_back();
  route.key = key_;
  return *routes_.insert(routes_.begin(), std::make_shared<const CachedPlan>(std::move(route)));
}

std::shared_ptr<const CachedPlan> Workspace::route(const CallForm& form,
                                                   const ops::RunContext* context) {
  std::shared_ptr<const CachedPlan> known = recall(form);
  // A route through a loop holds that loop's results, so it serves one call.
  const auto runs_a_loop = [](const Probe& probe) { return probe.plan->loop != nullptr; };
  if (!known || std::ranges::any_of(known->probes, runs_a_loop))
    return remember(form, make_route(form, {}, context));
  for (auto probe = known->probes.begin(); probe != known->probes.end(); ++probe) {
    clear_results(*probe->plan);
    run(*probe->plan, context);
    const Tensor& old = probe->answer;
    const std::span<const std::byte> answer(results[0], old.bytes().size());
    if (std::ranges::equal(answer, old.bytes())) continue;
    std::vector<Probe> probes(known->probes.begin(), probe);
    probes.push_back({probe->plan, Tensor::copy_bytes(old.dtype(), old.shape(), answer)});
    return remember(form, make_route(form, std::move(probes), context));
  }
  return known;
}

CachedPlan Workspace::make_route(const CallForm& form, std::vector<Probe> probes,
                                 const ops::RunContext* context) const {
  const Inputs inputs = inputs_from(arguments);
  PlanRequest request{inputs};
  for (const Probe& probe : probes) request.answers.push_back(probe.answer);
  if (form.stream != nullptr && form.stream->is_sequence()) request.rewritten = &form.stream->model;
  // A single call's plan comes first in any case, so that every form shares its probes.
  CachedPlan route{{}, std::move(probes)};
  route.plan = engine_.resolve(request, context, &route.probes);
  if (form.stream == nullptr) return route;

  std::vector<TensorType> states;
  for (const StatePair& pair : form.stream->pairs)
    states.push_back(route.plan->output_types[pair.output]);
  route.states = std::make_shared<const std::vector<TensorType>>(std::move(states));
  if (form.frames) request.states = form.stream->pairs;
  request.frames = form.frames;
  request.streams = form.streams;
  request.on_one_thread = form.on_one_thread;
  route.plan = engine_.resolve(request);
  return route;
}

Tensor Workspace::new_result(const Plan& plan, int output) {
  Tensor tensor(plan.output_types[output].dtype, plan.output_types[output].shape);
  results[output] = tensor.mutable_bytes().data();
  return tensor;
}

void Workspace::run(const Plan& plan, const ops::RunContext* context, int threads) {
  const auto room_for = [&](std::size_t output) {
    return results[output] != nullptr
               ? 0
               : round_up(plan.output_types[output].bytes(), kCacheLineBytes);
  };
  Index result_bytes = 0;
  for (std::size_t i = 0; i < results.size(); ++i) result_bytes += room_for(i);
  std::byte* next = arena_.reserve(result_bytes + plan.program.arena_bytes());
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i] == nullptr) results[i] = std::exchange(next, next + room_for(i));
  }

  operands_.clear();
  // An operand's pointer is not const, but no kernel writes to an input.
  for (const int input : plan.inputs)
    operands_.push_back({static_cast<std::byte*>(const_cast<void*>(arguments[input]->data))});
  for (const Tensor& result : plan.loop_results)
    operands_.push_back({const_cast<std::byte*>(result.bytes().data())});
  for (const int output : plan.outputs) operands_.push_back({results[output]});
  const FlushDenormals mode;
  plan.program.run({.inputs = operands_.data(),
                    .outputs = operands_.data() + plan.inputs.size() + plan.loop_results.size(),
                    .scratch = next,
                    .threads = threads > 0 ? threads : engine_.target().threads,
                    .context = context});
}

std::vector<Tensor> Workspace::run_to_tensors(const Plan& plan, const ops::RunContext* context) {
  clear_results(plan);
  std::vector<Tensor> outputs;
  outputs.reserve(results.size());
  for (int i = 0; i < std::ssize(results); ++i) outputs.push_back(new_result(plan, i));
  run(plan, context);
  return outputs;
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
