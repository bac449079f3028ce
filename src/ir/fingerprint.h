// Telling one model from another. Stored snapshots hold the result, so it must never change.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "ir/model.h"

namespace rondel::ir {

// The CRC-32 of some bytes, and their number.
class Digest {
 public:
  void add(std::span<const std::byte> bytes) noexcept;

  [[nodiscard]] std::uint32_t checksum() const noexcept { return checksum_; }
  [[nodiscard]] std::uint64_t fingerprint() const noexcept { return bytes_ << 32 | checksum_; }

 private:
  std::uint32_t checksum_ = 0;
  std::uint64_t bytes_ = 0;
};

// That of the model's file. Without one, it covers what the outputs are computed from: operators,
// attributes, constants and wiring. No pass may have touched the model yet.
[[nodiscard]] std::uint64_t fingerprint_of(const Model& model);

// That of a file with no external data.
[[nodiscard]] inline std::uint64_t fingerprint_of_bytes(std::string_view file) noexcept {
  Digest digest;
  digest.add(std::as_bytes(std::span(file)));
  return digest.fingerprint();
}

}  // namespace rondel::ir
