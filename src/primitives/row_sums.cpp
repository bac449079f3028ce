#include "primitives/row_sums.h"

#include "primitives/cost.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

// For each of `count` columns, its place in the result times `stride`, or -1 for padding.
Shape places_of_columns(kernels::WeightLayout layout, Index count, Index stride) {
  layout.columns = count;
  layout.column_stride = stride;
  Shape places(count);
  for (Index column = 0; column < count; ++column) places[column] = layout.column_offset(column);
  return places;
}

Index true_columns(const Builder& b, ValueId x, const kernels::WeightLayout& layout) {
  return layout.units > 0 ? layout.units * layout.gates : b.shape(x).back();
}

class ColumnSum final : public RowSum {
 public:
  explicit ColumnSum(const kernels::WeightLayout& layout) : layout_(layout) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override {
    constexpr Index kChunk = kernels::OuterSum::kChunk;
    constexpr Index kShare = 64;
    const Index columns = node.in(0).shape.back();
    const Index rows = node.in(0).elements() / columns;
    const double step_ns = cost::map_ns(rows * columns, 4);
    const auto run = [=, binary = target.kernels.binary,
                      places = places_of_columns(layout_, columns, 1)](const Call& call,
                                                                       Index step) {
      const int parts = cost::parts_for(step_ns, std::min<Index>(call.threads, columns / kShare));
      sched::run_parts(parts, [&](int part) {
        const Range own = share_of(columns, part, parts, kShare);
        const auto add_rows = [&](float* sums, const float* terms, Index count) {
          binary(kernels::BinaryKind::kAdd, {{sums, 0}}, {{terms, columns}}, {sums, 0}, count,
                 own.size());
        };
        float* total = call.scratch_floats() + own.begin;
        float* chunk = total + columns;
        std::fill_n(total, own.size(), 0.0F);
        for (Index first = 0; first < rows; first += kChunk) {
          std::fill_n(chunk, own.size(), 0.0F);
          add_rows(chunk, call.in<float>(0, step) + first * columns + own.begin,
                   std::min(kChunk, rows - first));
          add_rows(total, chunk, 1);
        }
        for (Index i = own.begin; i < own.end; ++i) {
          if (places[i] >= 0) call.out<float>(0, step)[places[i]] = total[i - own.begin];
        }
      });
    };
    return {.run = each_step(run),
            .scratch_bytes = 2 * columns * kFloatBytes,
            .step_ns = step_ns,
            .max_parts = ceil_div(columns, kShare)};
  }

 private:
  kernels::WeightLayout layout_;
};

class OuterProductSum final : public RowSum {
 public:
  explicit OuterProductSum(const kernels::WeightLayout& layout) : layout_(layout) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override {
    using kernels::OuterSum;
    const Index rows = node.in(0).shape.back();
    const Index columns = node.in(1).shape.back();
    const Index count = node.in(0).elements() / rows;
    const double step_ns = cost::multiply_add_ns(rows * columns, target.kernels.lanes) *
                           static_cast<double>(count + 8);
    // Each thread copies all of the operand that is not divided, so the larger one is.
    const bool by_rows = rows >= columns;
    const Index unit = by_rows ? 6 : target.kernels.panel();
    const int most = cost::parts_for(
        step_ns, std::min<Index>(target.threads, ceil_div(by_rows ? rows : columns, unit)));
    const auto run = [=, kernel = target.kernels.outer_sum, size = node.out().elements(),
                      places = places_of_columns(layout_, rows, columns)](const Call& call,
                                                                          Index step) {
      if (count == 0) return (void)std::fill_n(call.out<float>(0, step), size, 0.0F);
      const int parts = std::min(most, call.threads);
      sched::run_parts(parts, [&](int part) {
        kernel({.a = {call.in<float>(0, step), rows},
                .b = {call.in<float>(1, step), columns},
                .c = call.out<float>(0, step),
                .c_rows = places.data(),
                .count = count,
                .rows = by_rows ? share_of(rows, part, parts, unit) : Range{0, rows},
                .columns = by_rows ? Range{0, columns} : share_of(columns, part, parts, unit),
                .scratch = call.scratch_floats() + part * OuterSum::kScratchFloats});
      });
    };
    return {.run = each_step(run),
            .scratch_bytes = most * OuterSum::kScratchFloats * kFloatBytes,
            .step_ns = step_ns,
            .max_parts = most};
  }

 private:
  kernels::WeightLayout layout_;
};

}  // namespace

ValueId column_sum(Builder& b, ValueId x, const kernels::WeightLayout& columns) {
  return b.emit(ColumnSum(columns), {x}, {DType::kFloat32, {true_columns(b, x, columns)}});
}

ValueId outer_sum(Builder& b, ValueId x, ValueId y, const kernels::WeightLayout& columns) {
  return b.emit(OuterProductSum(columns), {x, y},
                {DType::kFloat32, {true_columns(b, x, columns), b.shape(y).back()}});
}

}  // namespace rondel::ops
