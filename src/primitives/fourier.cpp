#include "primitives/fourier.h"

#include <algorithm>
#include <bit>
#include <numbers>
#include <utility>

namespace rondel::ops {
namespace {

// The standard product calls a library function, to recover infinities from NaN.
Fourier::Complex times(Fourier::Complex a, Fourier::Complex b) noexcept {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

Fourier::Complex half_turns(Index numerator, Index denominator) {
  return std::polar(
      1.0, -std::numbers::pi * static_cast<double>(numerator) / static_cast<double>(denominator));
}

}  // namespace

Index Fourier::room_for(Index length) noexcept {
  const auto size = static_cast<std::uint64_t>(length);
  return static_cast<Index>(std::has_single_bit(size) ? size : std::bit_ceil(2 * size - 1));
}

Fourier::Fourier(Index length) : length_(length), room_(room_for(length)), twiddles_(room_) {
  for (Index half = 1; half < room_; half *= 2) {
    for (Index i = 0; i < half; ++i) twiddles_[half + i] = half_turns(i, half);
  }
  for (Index i = 1, reversed = 0; i < room_; ++i) {
    Index bit = room_ / 2;
    for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
    reversed ^= bit;
    if (i < reversed) swaps_.emplace_back(i, reversed);
  }
  if (room_ == length_) return;
  response_.resize(room_);
  for (Index i = 0, square = 0; i < length_; square = (square + 2 * i + 1) % (2 * length_), ++i) {
    response_[i] = response_[(room_ - i) % room_] =
        std::conj(chirp_.emplace_back(half_turns(square, length_))) / static_cast<double>(room_);
  }
  transform_power_of_two(response_.data());
}

void Fourier::transform_power_of_two(Complex* data) const noexcept {
  for (const auto& [i, reversed] : swaps_) std::swap(data[i], data[reversed]);
  Index half = 1;
  if (std::countr_zero(static_cast<std::uint64_t>(room_)) % 2 == 1) {
    for (Complex* low = data; low != data + room_; low += 2)
      low[1] = std::exchange(low[0], low[0] + low[1]) - low[1];
    half = 2;
  }
  // Two stages in each pass over the data.
  for (; half < room_; half *= 4) {
    for (Complex* low = data; low != data + room_; low += 4 * half) {
      for (Index i = 0; i < half; ++i) {
        Complex* at = low + i;
        const Complex first = times(at[half], twiddles_[half + i]);
        const Complex third = times(at[3 * half], twiddles_[half + i]);
        const Complex even = times(at[2 * half] + third, twiddles_[2 * half + i]);
        const Complex odd = times(at[2 * half] - third, twiddles_[3 * half + i]);
        const Complex sum = at[0] + first;
        const Complex difference = at[0] - first;
        at[0] = sum + even;
        at[half] = difference + odd;
        at[2 * half] = sum - even;
        at[3 * half] = difference - odd;
      }
    }
  }
}

void Fourier::transform(Complex* data) const noexcept {
  if (chirp_.empty()) return transform_power_of_two(data);
  for (Index i = 0; i < length_; ++i) data[i] = times(data[i], chirp_[i]);
  std::fill(data + length_, data + room_, 0);
  transform_power_of_two(data);
  // The inverse transform is the forward one between conjugates.
  for (Index i = 0; i < room_; ++i) data[i] = std::conj(times(data[i], response_[i]));
  transform_power_of_two(data);
  for (Index i = 0; i < length_; ++i) data[i] = times(std::conj(data[i]), chirp_[i]);
}

}  // namespace rondel::ops
