#include "tools/serve/sequence.h"

#include <zlib.h>

#include <array>

#include "tools/serve/job.h"

namespace rondel::serve {

std::optional<std::uint32_t> digest_of(const protocol::InferRequest& request,
                                       const Signature& signature) {
  if (!request.chunk) return std::nullopt;
  uLong crc = 0;
  const auto add = [&](std::span<const std::byte> bytes) {
    if (!bytes.empty())
      crc = crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  };
  const std::array flags{request.starts, request.ends};
  add(std::as_bytes(std::span(flags)));
  for (const auto& [name, tensor] : request.inputs) {
    add(std::as_bytes(std::span(name)));
    // A scalar has no extents, whether or not it was sent as [1].
    if (const TensorDescription* input = signature.input_named(name);
        input == nullptr || !input->is_scalar()) {
      add(std::as_bytes(std::span(tensor.shape())));
    }
    std::string storage;
    add(std::as_bytes(std::span(protocol::wire_bytes(tensor, storage))));
  }
  return crc;
}

Verdict judge(const Sequence* known, const protocol::InferRequest& request,
              std::optional<std::uint32_t> digest) {
  const bool is_open = known != nullptr && known->is_open;
  if (known != nullptr && digest && request.chunk == known->chunk) {
    if (digest == known->digest) return Verdict::kRepeat;
    if (is_open || !request.starts) {
      throw Refusal(Status::kConflict,
                    "sequence {}: chunk {} has been applied, with other inputs or flags, or "
                    "without its number",
                    cite(request.sequence), known->chunk);
    }
  }
  if (request.starts) {
    // It may be a late copy of the first chunk, or another client's, and must not undo the rest.
    if (is_open && (request.chunk || known->digest)) {
      throw Refusal(Status::kConflict,
                    "sequence {} is open, at chunk {}; with chunk numbers, a sequence must end or "
                    "expire before its id starts again",
                    cite(request.sequence), known->chunk);
    }
    return Verdict::kStart;
  }
  if (!is_open) {
    throw Refusal(Status::kBadRequest,
                  "sequence {} is unknown, has ended or has expired; its first request must "
                  "specify the START flag (sequence_start)",
                  cite(request.sequence));
  }
  if (request.chunk && *request.chunk != known->chunk + 1) {
    throw Refusal(Status::kConflict, "sequence {}: expected chunk {}, got {}",
                  cite(request.sequence), known->chunk + 1, *request.chunk);
  }
  return Verdict::kNext;
}

}  // namespace rondel::serve
