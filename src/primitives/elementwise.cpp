#include "primitives/elementwise.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "primitives/cost.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

// The inputs, then the output.
Nest broadcast_loops(const Signature& node) {
  const Shape& shape = node.out().shape;
  std::vector<Shape> strides;
  strides.reserve(node.inputs() + 1);
  for (int i = 0; i < node.inputs(); ++i)
    strides.push_back(broadcast_strides(node.in(i).shape, shape));
  strides.push_back(dense_strides(shape));
  return {shape, strides};
}

// A kernel from plane(call, step, offsets, row strides, rows, columns). Where a step is one row,
// the block's steps become the rows of a single call.
template <class Plane>
Kernel map_planes(const Signature& node, Nest nest, double step_ns, kernels::PlaneMap map,
                  Plane plane) {
  const int inputs = node.inputs();
  map.rows = nest.rows().extent;
  map.columns = nest.columns().extent;
  for (int i = 0; i < inputs; ++i) {
    map.row_strides[i] = nest.rows().strides[i];
    map.one_per_row[i] = nest.columns().strides[i] == 0;
  }
  const auto run = [nest = std::move(nest), inputs, step_ns, plane](const Call& call) {
    if (nest.is_one_row() && (call.steps > 1 || call.threads == 1)) {
      Nest::Offsets strides{};
      for (int i = 0; i < inputs; ++i) strides[i] = step_floats(call.inputs[i]);
      strides[inputs] = step_floats(call.outputs[0]);
      return plane(call, 0, Nest::Offsets{}, strides, call.steps, nest.columns().extent);
    }
    const int parts = cost::parts_for(step_ns, call.threads);
    sched::run_parts(parts, [&](int part) {
      for (Index step = 0; step < call.steps; ++step) {
        nest.for_each(
            [&](const Nest::Offsets& at, Index rows, Index columns) {
              plane(call, step, at, nest.rows().strides, rows, columns);
            },
            part, parts);
      }
    });
  };
  Kernel kernel{.run = run, .step_ns = step_ns};
  if (map.rows * map.columns == node.out().elements()) kernel.map = map;
  return kernel;
}

// Calls a ScalarMap's function on long rows. An input that repeats one element is first written
// out, so that the function always meets its fast case of dense inputs.
class DenseRows {
 public:
  static constexpr Index kLeastColumns = 32;

  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): `copies_` is written before it is read.
  DenseRows(ScalarMap::Row row, int inputs, const Nest::Offsets& sizes,
            const Nest::Offsets& strides) noexcept
      : row_(row), inputs_(inputs), sizes_(sizes), strides_(strides) {}

  void run(std::array<const std::byte*, 3> from, std::byte* to, Index columns) {
    static constexpr std::array<Index, 3> kDense{1, 1, 1};
    for (int i = 0; i < inputs_; ++i) {
      if (strides_[i] == 0) from[i] = repeated(i, from[i], std::min(columns, kPiece));
    }
    for (Index done = 0; done < columns; done += kPiece) {
      const Index count = std::min(columns - done, kPiece);
      row_(from.data(), kDense.data(), to + done * sizes_[inputs_], count);
      for (int i = 0; i < inputs_; ++i) from[i] += count * strides_[i] * sizes_[i];
    }
  }

 private:
  static constexpr Index kPiece = 512;

  const std::byte* repeated(int input, const std::byte* element, Index count) noexcept {
    std::byte* copies = copies_[input].data();
    if (std::exchange(sources_[input], element) == element) return copies;
    visit_element_size(sizes_[input], [&]<class T>(T value) {
      std::memcpy(&value, element, sizeof value);
      for (Index i = 0; i < count; ++i)
        std::memcpy(copies + i * sizeof value, &value, sizeof value);
    });
    return copies;
  }

  alignas(64) std::array<std::array<std::byte, kPiece * 8>, 3> copies_;
  std::array<const std::byte*, 3> sources_{};
  ScalarMap::Row row_;
  int inputs_;
  const Nest::Offsets& sizes_;
  const Nest::Offsets& strides_;
};

}  // namespace

bool runs_dense_rows() noexcept {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2");
#else
  return true;
#endif
}

double unary_ns(const kernels::Unary& function, Index elements) noexcept {
  using enum kernels::UnaryKind;
  constexpr std::array kSlow{kAcos, kAsin,       kAtan,    kCos, kElu,      kErf,  kExp,   kGelu,
                             kLog,  kScaledTanh, kSigmoid, kSin, kSoftplus, kSqrt, kSwish, kTanh};
  return cost::map_ns(elements, std::ranges::count(kSlow, function.kind) > 0 ? 14 : 3);
}

Kernel UnaryMap::compile(const Signature& node, const Target& target) const {
  return map_planes(node, broadcast_loops(node), unary_ns(function, node.out().elements()),
                    {.unary = function},
                    [unary = target.kernels.unary, f = function](
                        const Call& call, Index step, const Nest::Offsets& at,
                        const Nest::Offsets& strides, Index rows, Index columns) {
                      unary(f, {call.in<float>(0, step) + at[0], strides[0]},
                            {call.out<float>(0, step) + at[1], strides[1]}, rows, columns);
                    });
}

Kernel BinaryMap::compile(const Signature& node, const Target& target) const {
  Nest nest = broadcast_loops(node);
  const Nest::Offsets along = nest.columns().strides;
  return map_planes(node, std::move(nest), cost::map_ns(node.out().elements(), 4),
                    {.is_binary = true, .binary = kind},
                    [binary = target.kernels.binary, k = kind, along](
                        const Call& call, Index step, const Nest::Offsets& at,
                        const Nest::Offsets& strides, Index rows, Index columns) {
                      binary(k, {{call.in<float>(0, step) + at[0], strides[0]}, along[0] == 0},
                             {{call.in<float>(1, step) + at[1], strides[1]}, along[1] == 0},
                             {call.out<float>(0, step) + at[2], strides[2]}, rows, columns);
                    });
}

Kernel ScalarMap::compile(const Signature& node, const Target& /*target*/) const {
  const int inputs = node.inputs();
  Nest::Offsets sizes{};
  for (int i = 0; i < inputs; ++i) sizes[i] = node.in(i).element_bytes();
  sizes[inputs] = node.out().element_bytes();
  const auto run = [nest = broadcast_loops(node), row = row_, inputs, sizes](const Call& call,
                                                                             Index step) {
    const Nest::Offsets& strides = nest.columns().strides;
    const bool repeats = nest.columns().extent >= DenseRows::kLeastColumns &&
                         std::count(strides.begin(), strides.begin() + inputs, 0) > 0;
    DenseRows dense(row, inputs, sizes, strides);
    nest.for_each([&](const Nest::Offsets& at, Index rows, Index columns) {
      for (Index r = 0; r < rows; ++r) {
        const auto offset = [&](int i) { return (at[i] + r * nest.rows().strides[i]) * sizes[i]; };
        std::array<const std::byte*, 3> from{};
        for (int i = 0; i < inputs; ++i) from[i] = call.in<std::byte>(i, step) + offset(i);
        std::byte* to = call.out<std::byte>(0, step) + offset(inputs);
        repeats ? dense.run(from, to, columns) : row(from.data(), strides.data(), to, columns);
      }
    });
  };
  return {.run = each_step(run), .step_ns = cost::map_ns(node.out().elements(), 16)};
}

ValueId apply(Builder& b, const kernels::Unary& function, ValueId x) {
  return b.emit(UnaryMap(function), {x}, b.symbolic_type(x));
}

ValueId apply(Builder& b, ScalarMap::Row row, Values inputs, DType output, GradientRule gradient) {
  Dims shape;
  for (const ValueId input : inputs) shape = broadcast_shapes(shape, b.dims(input));
  return b.emit(ScalarMap(row, std::move(gradient)), std::move(inputs), {output, std::move(shape)});
}

}  // namespace rondel::ops
