#include "primitives/fourier.h"

#include <algorithm>
#include <bit>
#include <numbers>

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
  if (room_ == length_) return;
  response_.resize(room_);
  for (Index i = 0, square = 0; i < length_; square = (square + 2 * i + 1) % (2 * length_), ++i) {
    response_[i] = response_[(room_ - i) % room_] =
        std::conj(chirp_.emplace_back(half_turns(square, length_))) / static_cast<double>(room_);
  }
  transform_power_of_two(response_.data());
}

void Fourier::transform_power_of_two(Complex* data) const noexcept {
  for (Index i = 1, reversed = 0; i < room_; ++i) {
    Index bit = room_ / 2;
    for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
    reversed ^= bit;
    if (i < reversed) std::swap(data[i], data[reversed]);
  }
  for (Index half = 1; half < room_; half *= 2) {
    for (Complex* low = data; low != data + room_; low += 2 * half) {
      for (Index i = 0; i < half; ++i) {
        const Complex turned = times(low[half + i], twiddles_[half + i]);
        low[half + i] = low[i] - turned;
        low[i] += turned;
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
