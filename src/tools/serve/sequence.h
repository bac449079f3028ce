// What is kept of a sequence, and the rules by which a chunk may follow it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "protocol/messages.h"
#include "rondel/stream.h"
#include "tools/serve/model_version.h"

namespace rondel::serve {

// A sequence as of its latest chunk.
struct Sequence {
  std::string version_number;
  bool is_open = false;
  std::uint64_t chunk = 0;
  // Both are kept only for a chunk that had a number, since no other can be told to be a repeat.
  std::optional<std::uint32_t> digest{};
  NamedTensors answer{};
  // Both are empty once the sequence has ended, and while its state lies in the store.
  VersionPtr version{};
  std::optional<Stream> stream{};
};

enum class Verdict { kStart, kNext, kRepeat };

// The CRC-32 of a numbered chunk's flags and inputs, as docs/serving.md defines it.
[[nodiscard]] std::optional<std::uint32_t> digest_of(const protocol::InferRequest& request,
                                                     const Signature& signature);

// `known` is null for an unknown sequence. Throws Refusal for a chunk that must not be applied.
[[nodiscard]] Verdict judge(const Sequence* known, const protocol::InferRequest& request,
                            std::optional<std::uint32_t> digest);

}  // namespace rondel::serve
