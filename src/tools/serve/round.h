#pragma once

#include <optional>
#include <span>

#include "tools/serve/job.h"
#include "tools/serve/sequence.h"
#include "tools/serve/state_store.h"

namespace rondel::serve {

// One chunk's part in a round, in which no two are of the same sequence.
struct Turn {
  protocol::InferRequest* request;  // Its inputs are taken.
  // Replaced if the chunk is applied. With a store it is only room to work in.
  std::optional<Sequence>* sequence;
  // If it is set beforehand, the turn is skipped. A refused turn has changed nothing.
  std::optional<Refusal> refusal{};

  NamedTensors outputs{};
  Verdict verdict = Verdict::kStart;
  std::optional<std::uint32_t> digest{};
  std::optional<Stream> started{};  // Kept apart until it is known to have succeeded.
};

// Pushes the chunks as one batch. Each succeeds or is refused by itself.
void run_round(std::span<Turn> turns, const Stream& fresh);
// The same, on sequences that are read from the store first and written to it afterwards. Throws
// Refusal if it is unavailable. Each chunk has then been stored whole or not at all.
void run_stored_round(std::span<Turn> turns, const Stream& fresh, StateStore& store);

}  // namespace rondel::serve
