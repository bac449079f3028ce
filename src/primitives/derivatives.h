// The derivatives of the functions of one element.
#pragma once

#include <cmath>

#include "primitives/primitive.h"

namespace rondel::ops {

// At a corner it takes the slope that PyTorch does.
void differentiate_unary(Backward& d, const kernels::Unary& f);

// For a function of floats with that derivative.
[[nodiscard]] GradientRule with_slope(double (*slope)(double));

namespace slope_of {

inline double acosh(double x) { return 1 / std::sqrt(x * x - 1); }
inline double asinh(double x) { return 1 / std::hypot(x, 1.0); }
inline double atanh(double x) { return 1 / (1 - x * x); }
inline double cosh(double x) { return std::sinh(x); }
inline double expm1(double x) { return std::exp(x); }
inline double log1p(double x) { return 1 / (1 + x); }
inline double sinh(double x) { return std::cosh(x); }
inline double tan(double x) { return 1 + std::tan(x) * std::tan(x); }

}  // namespace slope_of
}  // namespace rondel::ops
