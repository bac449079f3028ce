#include <array>

#include "onnx/ops/op_table.h"
#include "primitives/cast.h"
#include "primitives/grid_sample.h"

namespace rondel::ops {
namespace {

Values lower_grid_sample(OpContext& op) {
  using enum GridSampling::Mode;
  // The last two are the names from before opset 20.
  constexpr std::array kModes{kLinear, kNearest, kCubic, kLinear, kCubic};
  const GridSampling sampling{
      kModes[op.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"})],
      static_cast<GridSampling::Padding>(
          op.choice("padding_mode", {"zeros", "border", "reflection"})),
      op.flag("align_corners")};
  const ValueId x = op.floats(0);
  return {grid_sample(op.b, x, cast(op.b, op.input(1), op.b.dtype(x)), sampling)};
}

constexpr std::array kGridSampleRows{OpDef{"GridSample", 2, lower_grid_sample,
                                           "align_corners mode padding_mode",
                                           "Integers, and over three spatial axes"}};

}  // namespace

std::span<const OpDef> grid_sample_operators() { return kGridSampleRows; }

}  // namespace rondel::ops
