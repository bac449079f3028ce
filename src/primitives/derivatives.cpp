#include "primitives/derivatives.h"

#include <numbers>

#include "primitives/activations.h"
#include "primitives/arithmetic.h"
#include "primitives/backward.h"
#include "primitives/cast.h"
#include "primitives/cost.h"
#include "primitives/plain.h"

namespace rondel::ops {
namespace {

// The slope is worked out before it meets the gradient, since in a recurrence it can then be
// hoisted. Absent where the function is flat.
ValueId unary_slope(Builder& b, const kernels::Unary& f, ValueId x, ValueId y) {
  using enum kernels::UnaryKind;
  const auto number = [&](double value) { return like(b, x, value); };
  const auto line = [&](ValueId v, float alpha, float beta) {
    return unary(b, {kAffine, alpha, beta}, v);
  };
  const auto bell = [&](float rate) {
    return unary(b, {kExp}, line(unary(b, {kSquare}, x), -rate, 0));
  };
  const auto above = [&](ValueId v, double bound, ValueId yes, ValueId no) {
    return where(b, less(b, number(bound), v), yes, no);
  };
  const auto unless_clipped = [&](ValueId v, ValueId slope) {
    return above(v, 0, where(b, less(b, v, number(1)), slope, number(0)), number(0));
  };
  switch (f.kind) {
    case kIdentity:
      return number(1);
    case kAbs:
      return above(x, 0, number(1), where(b, less(b, x, number(0)), number(-1), number(0)));
    case kAcos:
    case kAsin:
      return divide(b, number(f.kind == kAsin ? 1 : -1),
                    unary(b, {kSqrt}, multiply(b, line(x, -1, 1), line(x, 1, 1))));
    case kAtan:
      return unary(b, {kReciprocal}, line(unary(b, {kSquare}, x), 1, 1));
    case kAffine:
      return number(f.alpha);
    case kClip:
      return where(b, equal(b, x, y), number(1), number(0));
    case kCos:
      return unary(b, {kNeg}, unary(b, {kSin}, x));
    case kErf:
      return multiply(b, bell(1), number(2 * std::numbers::inv_sqrtpi));
    case kElu:
      return above(x, 0, number(1), line(y, 1, f.alpha));
    case kExp:
      return y;
    case kGelu: {
      const double root = std::numbers::sqrt2 / 2;
      const ValueId density = multiply(b, bell(0.5F), number(root * std::numbers::inv_sqrtpi));
      return add(b, line(unary(b, {kErf}, multiply(b, x, number(root))), 0.5F, 0.5F),
                 multiply(b, x, density));
    }
    case kHardSigmoid:
      return unless_clipped(y, number(f.alpha));
    case kHardSwish: {
      const ValueId gate = unary(b, {kHardSigmoid, f.alpha, f.beta}, x);
      return add(b, gate, unless_clipped(gate, line(x, f.alpha, 0)));
    }
    case kLeakyRelu:
      return above(x, 0, number(1), number(f.alpha));
    case kLog:
      return unary(b, {kReciprocal}, x);
    case kNeg:
      return number(-1);
    case kReciprocal:
      return unary(b, {kNeg}, unary(b, {kSquare}, y));
    case kRelu:
      return above(y, 0, number(1), number(0));
    case kScaledTanh: {
      const ValueId square = unary(b, {kSquare}, unary(b, {kTanh}, line(x, f.beta, 0)));
      return multiply(b, line(square, -f.alpha, f.alpha), number(f.beta));
    }
    case kSigmoid:
      return multiply(b, y, line(y, -1, 1));
    case kSin:
      return unary(b, {kCos}, x);
    case kSoftplus:
      return unary(b, {kSigmoid}, x);
    case kSoftsign:
      return unary(b, {kSquare}, line(unary(b, {kAbs}, y), -1, 1));
    case kSqrt:
      return divide(b, number(0.5), y);
    case kSquare:
      return line(x, 2, 0);
    case kSwish:
      return add(b, y, multiply(b, unary(b, {kSigmoid}, x), line(y, -1, 1)));
    case kTanh:
      return line(unary(b, {kSquare}, y), -1, 1);
    case kThresholdedRelu:
      return above(x, f.alpha, number(1), number(0));
    case kCeil:
    case kFloor:
    case kRound:
    case kSign:
      break;
  }
  return kAbsent;
}

}  // namespace

void differentiate_unary(Backward& d, const kernels::Unary& f) {
  const ValueId slope = unary_slope(d.b, f, d.in(), d.out());
  if (slope != kAbsent) d.give(0, multiply(d.b, d.gradient(), slope));
}

void UnaryMap::differentiate(Backward& d) const { differentiate_unary(d, function); }

GradientRule with_slope(double (*slope)(double)) {
  return [slope](Backward& d) {
    const TensorType type = d.b.type(d.in());
    const OpaquePrimitive slopes = visit_float(type.dtype, [&]<class T>(T) {
      const auto run = [slope, count = type.elements()](const Call& call, Index step) {
        for (Index i = 0; i < count; ++i)
          call.out<T>(0, step)[i] = static_cast<T>(slope(call.in<T>(0, step)[i]));
      };
      return plain_primitive(run, cost::map_ns(type.elements(), 400));
    });
    d.give(0, multiply(d.b, d.gradient(), d.b.emit(slopes, {d.in()}, type)));
  };
}

}  // namespace rondel::ops
