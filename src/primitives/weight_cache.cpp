#include "primitives/weight_cache.h"

#include <algorithm>
#include <utility>

#include "base/weight_store.h"
#include "kernels/narrow.h"
#include "primitives/cost.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

using kernels::Precision;

// Which packed form of some weights is asked for.
struct PackedForm {
  kernels::WeightLayout layout;
  Index count;
  Index panel;
  Precision wanted;
  bool may_halve;

  bool operator==(const PackedForm&) const = default;
  [[nodiscard]] Index panels_each() const noexcept { return ceil_div(layout.columns, panel); }
};

// Packed weights that have lost nothing.
struct PackedCopy final : WeightStore::Copy {
  PackedCopy(const PackedForm& own_form, Tensor own_packed, Precision own_precision)
      : form(own_form), packed(std::move(own_packed)), precision(own_precision) {}

  void restore(std::span<std::byte> elements) const noexcept override {
    const auto unpack = [&](const auto* from) {
      auto* to = reinterpret_cast<float*>(elements.data());
      for (Index i = 0; i < form.count; ++i) {
        kernels::unpack_weights(from + i * packed_floats(form.layout, form.panel), form.layout,
                                form.panel, to + i * form.layout.source_floats());
      }
    };
    const std::byte* bytes = packed.bytes().data();
    if (precision == Precision::kFp32) return unpack(reinterpret_cast<const float*>(bytes));
    unpack(reinterpret_cast<const std::uint16_t*>(bytes));
  }

  PackedForm form;
  Tensor packed;
  Precision precision;
};

// Calls f(i) for each panel, on as many threads as that is worth.
template <class F>
void for_each_panel(const PackedForm& form, int threads, const F& f) {
  constexpr double kMinWorkNs = 100'000;  // A worker may first have to be started, or woken.
  const Index panels = form.count * form.panels_each();
  const int parts = cost::parts_for(cost::map_ns(panels * form.layout.depth * form.panel, 16),
                                    std::min<Index>(threads, panels), kMinWorkNs);
  sched::run_parts(parts, [&](int part) {
    const Range own = share_of(panels, part, parts);
    for (Index i = own.begin; i < own.end; ++i) f(i);
  });
}

Tensor pack_floats(std::span<const float> source, const PackedForm& form,
                   const kernels::Kernels& table, int threads, WeightArena& arena) {
  const kernels::WeightLayout& layout = form.layout;
  Tensor floats =
      arena.allocate(DType::kFloat32, {form.count * form.panels_each(), layout.depth, form.panel});
  float* packed = floats.mutable_values<float>().data();
  for_each_panel(form, threads, [&](Index i) {
    const Index matrix = i / form.panels_each();
    const Index first = i % form.panels_each() * form.panel;
    kernels::pack_columns(source.data() + matrix * (std::ssize(source) / form.count), layout, table,
                          {first, std::min(first + form.panel, layout.columns)},
                          packed + matrix * packed_floats(layout, form.panel));
  });
  return floats;
}

// Sets all of `result` but its source. Returns whether nothing was lost.
bool pack_elements(std::span<const float> source, const PackedForm& form,
                   const kernels::Kernels& table, int threads, WeightArena& arena,
                   PackedWeights& result) {
  const Index depth = form.layout.depth;
  const Tensor floats = result.packed = pack_floats(source, form, table, threads, arena);
  const std::span<const float> packed = floats.values<float>();
  result.precision = kernels::precision_for(packed, depth, form.panel, form.wanted);
  const bool halves = (result.precision == Precision::kF16 ||
                       (result.precision == Precision::kFp32 && form.may_halve)) &&
                      kernels::are_halves(source);
  if (halves) result.precision = Precision::kF16;
  if (result.precision == Precision::kFp32) return true;
  const Index panel_bytes = form.panel * kernels::column_bytes(depth, result.precision);
  result.packed = arena.allocate(DType::kUint8, {floats.shape()[0], panel_bytes});
  std::byte* narrow = result.packed.mutable_bytes().data();
  for_each_panel(form, threads, [&](Index i) {
    const std::span<const float> own = packed.subspan(i * depth * form.panel, depth * form.panel);
    std::byte* to = narrow + i * panel_bytes;
    if (halves) return kernels::store_halves(own, reinterpret_cast<std::uint16_t*>(to));
    kernels::narrow_weights(own.data(), depth, table, result.precision, to);
  });
  return halves;
}

PackedWeights pack_constant(const Tensor& weights, const PackedForm& form,
                            const kernels::Kernels& table, int threads, WeightArena& arena) {
  // Another session of the same model may have packed them already.
  const WeightStore::SharedCopy earlier = WeightStore::copy_of(weights);
  if (const auto* copy = dynamic_cast<const PackedCopy*>(earlier.get());
      copy != nullptr && copy->form == form) {
    return {weights, copy->packed, copy->precision};
  }
  PackedWeights result{weights, {}, Precision::kFp32};
  WeightStore::read_once(weights, [&](const Tensor& elements) -> WeightStore::SharedCopy {
    const std::span<const float> source = elements.values<float>();
    if (!pack_elements(source, form, table, threads, arena, result) ||
        form.count * form.layout.source_floats() != std::ssize(source)) {
      return nullptr;
    }
    return std::make_shared<const PackedCopy>(form, result.packed, result.precision);
  });
  return result;
}

}  // namespace

void pack_matrices(const float* source, Index source_floats, const kernels::WeightLayout& layout,
                   Index count, const kernels::Kernels& table, float* packed) noexcept {
  for (Index i = 0; i < count; ++i) {
    kernels::pack_weights(source + i * (source_floats / count), layout, table,
                          packed + i * kernels::packed_floats(layout, table.panel()));
  }
}

std::shared_ptr<const PackedWeights> WeightCache::packed(const Tensor& weights,
                                                         const kernels::WeightLayout& layout,
                                                         Index count, const kernels::Kernels& table,
                                                         kernels::Precision wanted,
                                                         const PackingOptions& options) {
  return find_or_make({reinterpret_cast<Index>(WeightStore::address_of(weights)), layout.depth,
                       layout.columns, layout.depth_stride, layout.column_stride, layout.units,
                       layout.gates, layout.lanes, layout.has_gates_in_depth ? 1 : 0, count,
                       table.panel(), static_cast<Index>(wanted), options.may_halve ? 1 : 0},
                      [&] {
                        return pack_constant(
                            weights, {layout, count, table.panel(), wanted, options.may_halve},
                            table, options.threads, arena_);
                      });
}

std::shared_ptr<const PackedWeights> WeightCache::packed_levels(const Tensor& weights,
                                                                const std::array<Index, 4>& form,
                                                                FunctionRef<Tensor()> pack) {
  // No key of float weights has a panel of 0.
  return find_or_make({reinterpret_cast<Index>(WeightStore::address_of(weights)), form[0], form[1],
                       form[2], form[3]},
                      [&] {
                        return PackedWeights{weights, pack(), kernels::Precision::kInt8};
                      });
}

std::shared_ptr<const PackedWeights> WeightCache::derived(const Tensor& weights, Key key,
                                                          Index floats,
                                                          FunctionRef<void(float*)> fill) {
  key.insert(key.end(), {reinterpret_cast<Index>(weights.bytes().data()), floats,
                         std::ssize(weights.bytes())});
  return find_or_make(key, [&] {
    Tensor result(DType::kFloat32, {floats});
    fill(result.mutable_values<float>().data());
    return PackedWeights{weights, std::move(result), kernels::Precision::kFp32};
  });
}

std::shared_ptr<const PackedWeights> WeightCache::find_or_make(const Key& key,
                                                               FunctionRef<PackedWeights()> make) {
  const auto lock = mutex_.lock_or_reset(entries_, arena_);
  if (entries_.size() >= sweep_at_) {
    std::erase_if(entries_, [](const auto& item) { return item.second.expired(); });
    sweep_at_ = 2 * entries_.size() + 1;
  }
  std::weak_ptr<const PackedWeights>& slot = entries_[key];
  std::shared_ptr<const PackedWeights> entry = slot.lock();
  if (!entry) slot = entry = std::make_shared<const PackedWeights>(make());
  return entry;
}

void WeightCache::trim() {
  const auto lock = mutex_.lock_or_reset(entries_, arena_);
  arena_.trim();
}

}  // namespace rondel::ops
