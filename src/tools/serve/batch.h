// Runs several requests of one model together.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tools/serve/admission_control.h"
#include "tools/serve/job.h"
#include "tools/serve/sequence.h"

namespace rondel::serve {

// One request's part in a batch.
struct BatchItem {
  // Does the work unless the item has been refused, and makes an exception the item's refusal.
  template <class Work>
  void attempt(const Work& work) {
    if (refusal) return;
    try {
      work();
    } catch (const std::exception& error) {
      refusal = protocol::refusal_for(error);
    }
  }

  JobPtr job;
  Sequence* known = nullptr;  // The sequence before this chunk, if there is one.
  std::optional<Refusal> refusal{};

  // Set if the chunk was applied. It must then replace `known`, whose stream it has taken.
  std::optional<Sequence> next{};
  NamedTensors outputs{};
  Verdict verdict = Verdict::kStart;
  std::optional<std::uint32_t> digest{};
  std::optional<Stream> started{};  // A new stream is kept apart until its push has succeeded.
};

// No two items of a batch are of the same sequence.
using Batch = std::vector<BatchItem>;

// Adds the job. It is refused if its timeout has passed in the queue.
BatchItem& add_to_batch(Batch& batch, JobPtr job, Clock::time_point now);
// Pushes the items of each version in one call. Each item succeeds or is refused by itself.
void run_batch(Batch& batch, AdmissionControl& admission);
// Sends each item's answer or refusal.
void answer_batch(Batch batch, AdmissionControl& admission);

}  // namespace rondel::serve
