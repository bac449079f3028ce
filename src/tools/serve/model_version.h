#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "rondel/session.h"
#include "tools/serve/model_config.h"
#include "tools/serve/options.h"
#include "tools/serve/signature.h"

namespace rondel::serve {

// One loaded version of a model. Any thread may call it. It stays loaded while it is held, which
// each request and each open sequence does.
class ModelVersion {
 public:
  // Throws Error if the file cannot be loaded, or the configuration or the options do not fit it. A
  // model that merely cannot be streamed is served without sequences.
  ModelVersion(std::string number, const std::filesystem::path& file, ModelConfig config,
               const Options& options);

  // Makes the plans for model_warmup's samples, which must succeed, and for a request like those
  // that the previous version got.
  void warm_up(const ModelVersion* previous);
  // Keeps the first feeds that it is shown, for the next version's warm_up().
  void note_feeds(const NamedTensors& feeds, bool uses_state);

  // True if the two would give the same answers.
  [[nodiscard]] bool is_same_as(const ModelVersion& other) const;

  [[nodiscard]] const std::string& number() const noexcept { return number_; }
  [[nodiscard]] const Session& session() const noexcept { return session_; }
  [[nodiscard]] const Signature& signature() const noexcept { return signature_; }
  [[nodiscard]] Seconds sequence_timeout() const noexcept { return sequence_timeout_; }
  // For people: how its sequences keep their state, or why it has none.
  [[nodiscard]] const std::string& summary() const noexcept { return summary_; }
  [[nodiscard]] bool takes_sequences() const noexcept { return start_.has_value(); }
  // What every sequence starts as. Throws Refusal if the model takes no sequences.
  [[nodiscard]] const Stream& start() const;
  // Each of its pushes is one call of the model.
  [[nodiscard]] const Stream& stateless() const noexcept { return stateless_; }

  // For a request without a sequence id: true if it is a sequence of one chunk, and false if it is
  // a plain call. Throws Refusal if it needs an id.
  [[nodiscard]] bool starts_from_state(const protocol::InferRequest& request) const;
  // Makes the outputs of a push to `stream` what clients get.
  void finish_outputs(const Stream& stream, NamedTensors& outputs) const;

 private:
  struct Sample {
    NamedTensors feeds;
    bool uses_state = false;
  };

  // Sets the summary, too.
  [[nodiscard]] std::optional<Stream> open_stream();
  void set_initial_state(Stream& stream) const;
  [[nodiscard]] Sample sample_from(const triton::Warmup& warmup) const;
  void plan_batches(const Sample& sample) const;

  const Options& options_;
  const std::string number_;
  const ModelConfig config_;
  const Session session_;
  const Stream stateless_;
  std::string summary_;
  const std::optional<Stream> start_;
  const Signature signature_;
  Seconds sequence_timeout_;
  StatePairs offered_states_;  // Those that clients get as outputs too.

  mutable std::mutex mutex_;
  std::optional<Sample> sample_;
  std::atomic<bool> has_sample_ = false;
};

using VersionPtr = std::shared_ptr<ModelVersion>;

}  // namespace rondel::serve
