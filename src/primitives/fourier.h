#pragma once

#include <complex>
#include <utility>
#include <vector>

#include "base/integers.h"

namespace rondel::ops {

// The forward discrete Fourier transform of one length, in O(n log n) for any. A length that is no
// power of two becomes a convolution with a chirp, whose length is (Bluestein's method).
class Fourier {
 public:
  using Complex = std::complex<double>;

  explicit Fourier(Index length);

  // How many elements a transform of that length works in.
  [[nodiscard]] static Index room_for(Index length) noexcept;
  // In place, on the first `length` of room_for(length) elements.
  void transform(Complex* data) const noexcept;

 private:
  void transform_power_of_two(Complex* data) const noexcept;

  Index length_;
  Index room_;
  std::vector<std::pair<Index, Index>> swaps_;  // Each place with that of its reversed bits.
  std::vector<Complex> twiddles_;  // From element h on: those of the stage with halves of h.
  std::vector<Complex> chirp_;     // Empty for a power of two.
  std::vector<Complex> response_;  // The transform of the chirp's conjugate.
};

}  // namespace rondel::ops
