// What a Session is a handle to: a model with one set of weights.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "base/fork.h"
#include "rondel/model.h"
#include "session/engine.h"
#include "session/trainers.h"

namespace rondel::runtime {

// What all the weight sets of one model share.
struct SharedModel {
  SharedModel(const Model& source, const SessionOptions& given, const Engine& first)
      : model(source),
        options(given),
        required_inputs(first.required_inputs()),
        threads(first.target().threads),
        instruction_set(first.target().kernels.name) {}

  // Found when it is first asked for.
  [[nodiscard]] const std::vector<std::string>& trainable_weights() const;

  Model model;  // As it was imported. Its tensors are shared with the engines'.
  SessionOptions options;
  std::vector<TensorInfo> required_inputs;
  int threads;
  std::string_view instruction_set;
  mutable Trainers trainers;

 private:
  mutable Mutex mutex_;
  mutable std::optional<std::vector<std::string>> trainable_;
};

// Immutable, and safe to call from many threads. A training loop makes one for each update and may
// never run it, so one with replaced weights does nothing until it is asked.
class WeightSet {
 public:
  // Throws Error if the model or the options are refused.
  WeightSet(const Model& model, const SessionOptions& options);
  // Throws Error unless each is a weight of `earlier`, with the same type and shape, and finite.
  WeightSet(const WeightSet& earlier, const NamedTensors& weights);

  [[nodiscard]] const SharedModel& shared() const noexcept { return *shared_; }
  [[nodiscard]] const NamedTensors& weights() const noexcept { return weights_; }
  [[nodiscard]] const std::shared_ptr<const Engine>& engine() const;
  [[nodiscard]] std::uint64_t fingerprint() const { return fingerprint_(); }
  // The imported model, with these weights.
  [[nodiscard]] ir::Model model() const;
  [[nodiscard]] std::string file() const;

 private:
  std::shared_ptr<const SharedModel> shared_;
  NamedTensors weights_;
  NamedTensors replaced_;  // Those of them that are not the model's own.
  std::function<std::uint64_t()> fingerprint_;
  mutable Mutex mutex_;
  mutable std::atomic<bool> has_engine_ = false;
  mutable std::shared_ptr<const Engine> engine_;
};

}  // namespace rondel::runtime
