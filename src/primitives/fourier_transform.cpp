#include "primitives/fourier_transform.h"

#include <algorithm>
#include <limits>

#include "primitives/cast.h"
#include "primitives/cost.h"
#include "primitives/fourier.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

// On rows of [samples, 1 or 2], which are cut or padded to `length`. The output's shape says how
// many results to keep, and whether only their real parts.
struct TransformRows final : Primitive {
  TransformRows(Index points, bool is_inverse, bool is_half)
      : length(points), inverse(is_inverse), half_given(is_half) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override {
    const Index rows = product(node.out().shape, 0, node.out().rank() - 2);
    const Index room = Fourier::room_for(length);
    const double step_ns = cost::map_ns(rows * length, room == length ? 500 : 3000);
    const auto run = [*this, rows, room, step_ns, fourier = std::make_shared<const Fourier>(length),
                      from = Row{node.in(0).shape.end()[-2], node.in(0).shape.back()},
                      to = Row{node.out().shape.end()[-2], node.out().shape.back()},
                      max_parts = std::min<Index>(target.threads, rows)](const Call& call,
                                                                         Index step) {
      const int parts = cost::parts_for(step_ns, std::min<Index>(call.threads, max_parts));
      sched::run_parts(parts, [&](int part) {
        auto* data = reinterpret_cast<Fourier::Complex*>(call.scratch) + part * room;
        const Range share = share_of(rows, part, parts);
        for (Index row = share.begin; row < share.end; ++row) {
          load(call.in<double>(0, step) + row * from.samples * from.parts, from, data);
          fourier->transform(data);
          if (from.parts == 1 && !inverse) settle_real_bins(data);
          store(data, to, call.out<double>(0, step) + row * to.samples * to.parts);
        }
      });
    };
    return {.run = each_step(run),
            .scratch_bytes =
                std::min<Index>(target.threads, rows) * room * Index{sizeof(Fourier::Complex)},
            .step_ns = step_ns};
  }

  [[nodiscard]] AxisUse along(const Signature& node, int input, Index axis) const override {
    AxisUse use = along_first_input(node, input, axis, axis + 2 < node.in(0).rank());
    use.prefers_whole = true;
    return use;
  }

  struct Row {
    Index samples;
    Index parts;
  };

  // The inverse transform is the forward one between conjugates.
  void load(const double* from, Row row, Fourier::Complex* data) const noexcept {
    std::fill_n(data, length, 0);
    for (Index i = 0; i < std::min(row.samples, half_given ? length / 2 + 1 : length);
         ++i, from += row.parts) {
      const double imaginary = row.parts == 2 ? from[1] : 0;
      if (half_given && i > 0) data[length - i] = {from[0], imaginary};
      data[i] = {from[0], inverse ? -imaginary : imaginary};
    }
  }

  // The first and the middle bin of a real signal are real, so a negative one lies on the cut of
  // the phase, where rounding noise would choose between π and -π. Models are trained with the π of
  // an imaginary part of +0, but the atan2 that PyTorch exports gives π only above 0. The least
  // normal float gives π with both.
  void settle_real_bins(Fourier::Complex* data) const noexcept {
    for (const Index bin : {Index{0}, length % 2 == 0 ? length / 2 : 0})
      data[bin].imag(data[bin].real() < 0 ? std::numeric_limits<float>::min() : 0);
  }

  void store(const Fourier::Complex* data, Row row, double* to) const noexcept {
    const double scale = inverse ? 1 / static_cast<double>(length) : 1;
    for (Index i = 0; i < row.samples; ++i, to += row.parts) {
      to[0] = data[i].real() * scale;
      if (row.parts == 2) to[1] = data[i].imag() * (inverse ? -scale : scale);
    }
  }

  Index length;
  bool inverse;
  bool half_given;  // The rest of the spectrum mirrors it.
};

}  // namespace

ValueId transform_rows(Builder& b, ValueId x, Index length, bool inverse, bool one_sided) {
  Dims shape = b.dims(x);
  if (length < 1 || (shape.back() != 1 && shape.back() != 2)) {
    fail(ErrorCode::kInvalidInput,
         "expected a positive length and a last axis of 1 or 2, got {} and shape {}", length,
         to_string(shape));
  }
  b.check({DType::kFloat64, {length}});
  check_memory(b.target().limits, 4 * Fourier::room_for(length) * Index{sizeof(Fourier::Complex)},
               "its tables");
  shape.end()[-2] = one_sided && !inverse ? length / 2 + 1 : length;
  shape.back() = one_sided && inverse ? 1 : 2;
  return cast(b,
              b.emit(TransformRows(length, inverse, one_sided && inverse),
                     {cast(b, x, DType::kFloat64)}, {DType::kFloat64, shape}),
              b.dtype(x));
}

}  // namespace rondel::ops
