#include "primitives/quantisation.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "primitives/cast.h"
#include "primitives/checks.h"
#include "primitives/cost.h"
#include "primitives/elementwise.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

// Takes the elements, the scale and the zero point, of which the last two are float32.
struct LevelConversion final : Elementwise {
  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override {
    const Shape shape = node.out().shape;
    const Nest nest(shape, {dense_strides(shape), broadcast_strides(node.in(1).shape, shape),
                            broadcast_strides(node.in(2).shape, shape)});
    const bool quantises = is_8_bit(node.out().dtype);
    const kernels::IntegerKernels& table = kernels::integer_kernels(target.kernels);
    const auto convert = quantises ? table.quantise : table.dequantise;
    const bool is_signed = (quantises ? node.out() : node.in(0)).dtype == DType::kInt8;
    const Index from_bytes = node.in(0).element_bytes();
    const Index to_bytes = node.out().element_bytes();
    const double step_ns = cost::map_ns(node.out().elements(), quantises ? 6 : 3);
    const auto run = [=](const Call& call, Index step) {
      const auto convert_plane = [&](const Nest::Offsets& at, Index rows, Index columns) {
        for (Index row = 0; row < rows; ++row) {
          const auto offset = [&](int i) { return at[i] + row * nest.rows().strides[i]; };
          convert({.from = call.in<std::byte>(0, step) + offset(0) * from_bytes,
                   .to = call.out<std::byte>(0, step) + offset(0) * to_bytes,
                   .count = columns,
                   .scales = call.in<float>(1, step) + offset(1),
                   .zeros = call.in<float>(2, step) + offset(2),
                   .has_many_scales = nest.columns().strides[1] != 0,
                   .has_many_zeros = nest.columns().strides[2] != 0,
                   .is_signed = is_signed});
        }
      };
      const int parts = cost::parts_for(step_ns, call.threads);
      sched::run_parts(parts, [&](int part) { nest.for_each(convert_plane, part, parts); });
    };
    return {.run = each_step(run), .step_ns = step_ns};
  }

  void differentiate(Backward& /*d*/) const override {
    fail(ErrorCode::kUnsupported, "a quantised tensor has no gradient");
  }
};

// Gives DynamicQuantizeLinear's scale and zero point.
struct LevelChoice final : Primitive {
  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override {
    const Index count = node.in(0).elements();
    const double step_ns = cost::map_ns(count, 2);
    const auto interval = kernels::integer_kernels(target.kernels).interval;
    const auto run = [=](const Call& call, Index step) {
      const int parts = cost::parts_for(step_ns, call.threads);
      auto* found = reinterpret_cast<kernels::Interval*>(call.scratch);
      sched::run_parts(parts, [&](int part) {
        const Range share = share_of(count, part, parts);
        found[part] = interval(call.in<float>(0, step) + share.begin, share.size());
      });
      kernels::Interval all;
      for (int part = 0; part < parts; ++part)
        all = {std::min(all.low, found[part].low), std::max(all.high, found[part].high)};
      const DynamicLevels levels(all);
      *call.out<float>(0, step) = levels.scale;
      *call.out<std::uint8_t>(1, step) = static_cast<std::uint8_t>(levels.zero);
    };
    return {.run = each_step(run),
            .scratch_bytes = sched::kMaxThreads * Index{sizeof(kernels::Interval)},
            .step_ns = step_ns};
  }
};

ValueId convert_levels(Builder& b, ValueId x, ValueId scale, ValueId zero, DType dtype) {
  const Values inputs{x, scale == kAbsent ? b.scalar(1) : scale,
                      zero == kAbsent ? b.scalar(0) : cast(b, zero, DType::kFloat32)};
  return b.emit(LevelConversion{}, inputs, {dtype, b.dims(x)});
}

// The levels that x was just dequantised from, if rounding it again would give them back.
ValueId levels_behind(Builder& b, ValueId x, ValueId scale, ValueId zero, DType dtype) {
  constexpr std::size_t kLookBehind = 64;  // It keeps lowering linear in the number of nodes.
  const std::optional<float> step = b.scalar_of(scale);
  const std::optional<float> origin = zero == kAbsent ? 0.0F : b.scalar_of(zero);
  if (!step || !origin || !(*step > 1e-30F && *step < 1e30F)) return kAbsent;
  const std::vector<ir::Node>& nodes = b.graph().nodes;
  for (const ir::Node& node : std::span(nodes).last(std::min(nodes.size(), kLookBehind))) {
    if (node.outputs.empty() || node.outputs[0] != x) continue;
    const bool matches = node.as<LevelConversion>() != nullptr &&
                         b.dtype(node.inputs[0]) == dtype && b.scalar_of(node.inputs[1]) == step &&
                         b.scalar_of(node.inputs[2]) == origin;
    return matches ? node.inputs[0] : kAbsent;
  }
  return kAbsent;
}

}  // namespace

ValueId quantise(Builder& b, ValueId x, ValueId scale, ValueId zero, DType dtype) {
  if (zero != kAbsent) zero = cast(b, zero, DType::kFloat32);
  const ValueId known = levels_behind(b, x, scale, zero, dtype);
  return known != kAbsent ? known : convert_levels(b, x, scale, zero, dtype);
}

ValueId dequantise(Builder& b, const Quantised& x) {
  return convert_levels(b, x.levels, x.scale, x.zero, DType::kFloat32);
}

Quantised quantise_dynamically(Builder& b, ValueId x) {
  expect_dtype(b, x, DType::kFloat32);
  const Values chosen = b.emit(std::make_shared<const LevelChoice>(), {x},
                               {{DType::kFloat32, {}}, {DType::kUint8, {}}});
  return {convert_levels(b, x, chosen[0], chosen[1], DType::kUint8), chosen[0], chosen[1]};
}

DynamicLevels::DynamicLevels(kernels::Interval span) noexcept {
  if (span.low != span.high) scale = (span.high - span.low) / 255;
  // Adding 1.5 · 2^23 rounds to even. NaN, which an infinite element leads to, takes level 0.
  zero = std::min(std::max(0.0F, -span.low / scale + 0x1.8p23F - 0x1.8p23F), 255.0F);
}

}  // namespace rondel::ops
