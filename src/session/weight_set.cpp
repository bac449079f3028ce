#include "session/weight_set.h"

#include "base/bfloat16.h"
#include "base/fail.h"
#include "ir/fingerprint.h"
#include "model/precisions.h"
#include "model/trainable.h"
#include "model/weights.h"
#include "onnx/save.h"

namespace rondel::runtime {
namespace {

ir::Model revised(const SharedModel& shared, const NamedTensors& replaced) {
  ir::Model model = shared.model.contents();
  if (replaced.empty()) return model;
  model::replace_weights(model, replaced);
  model::forget_calibration(model);  // It was measured on the old weights.
  return model;
}

std::string revised_file(const SharedModel& shared, const NamedTensors& replaced) {
  return onnx::file_of(revised(shared, replaced), replaced);
}

// That of the saved file, so that a snapshot of the weight set opens in a session of that.
std::uint64_t revised_fingerprint(const SharedModel& shared, const NamedTensors& replaced) {
  try {
    return ir::fingerprint_of_bytes(revised_file(shared, replaced));
  } catch (const Error&) {
    return ir::fingerprint_of(revised(shared, replaced));  // It cannot be saved.
  }
}

// A mask that has infinities in the model's own file may keep them.
void check_finite(const std::string& name, const Tensor& weight, const Tensor& old) {
  const model::Finiteness found = model::finiteness_of(weight);
  if (found == model::Finiteness::kFinite || found <= model::finiteness_of(old)) return;
  fail(ErrorCode::kInvalidInput,
       "weight {}: expected finite numbers, got {}, as when training has diverged", quote(name),
       found == model::Finiteness::kHasNan ? "NaN" : "infinity");
}

}  // namespace

const std::vector<std::string>& SharedModel::trainable_weights() const {
  const auto lock = mutex_.lock_or_reset(trainable_);
  if (!trainable_) trainable_ = model::trainable_weights(model.contents());
  return *trainable_;
}

WeightSet::WeightSet(const Model& model, const SessionOptions& options)
    : weights_(model::weights_of(model.contents())),
      has_engine_(true),
      engine_(std::make_shared<Engine>(model.contents(), options)) {
  fingerprint_ = [own = engine_->fingerprint()] { return own; };
  shared_ = std::make_shared<SharedModel>(model, options, *engine_);
}

WeightSet::WeightSet(const WeightSet& earlier, const NamedTensors& weights)
    : shared_(earlier.shared_), weights_(earlier.weights_), replaced_(earlier.replaced_) {
  for (const auto& [name, tensor] : weights) {
    const auto old = weights_.find(name);
    if (old == weights_.end()) refuse_name(name, "a weight", weights_);
    if (type_of(tensor) != type_of(old->second)) {
      fail(ErrorCode::kInvalidInput, "weight {}: expected {}, got {}", quote(name),
           to_string(type_of(old->second)), to_string(type_of(tensor)));
    }
    check_address(buffer_of(name, tensor), "weight");
    Tensor own = tensor.clone();
    // So that the session computes what its saved file does.
    if (const auto& file = shared_->model.contents().file_outline;
        file && file->bfloat16_weights.contains(name)) {
      for (float& element : own.mutable_values<float>()) element = RoundToBfloat16{}(element);
    }
    check_finite(name, own, old->second);
    replaced_[name] = old->second = own;
  }
  struct Memo {
    Mutex mutex;
    std::optional<std::uint64_t> value;
  };
  // The engine's streams may outlive this weight set.
  fingerprint_ = [shared = shared_, replaced = replaced_, memo = std::make_shared<Memo>()] {
    const auto lock = memo->mutex.lock_or_reset(memo->value);
    if (!memo->value) memo->value = revised_fingerprint(*shared, replaced);
    return *memo->value;
  };
  if (replaced_.empty()) fingerprint_ = earlier.fingerprint_;
}

const std::shared_ptr<const Engine>& WeightSet::engine() const {
  // Acquire: pairs with the store below, so true means that engine_ is whole.
  if (has_engine_.load(std::memory_order_acquire)) return engine_;
  const auto lock = mutex_.lock_or_reset(engine_);
  if (!engine_) engine_ = std::make_shared<Engine>(model(), shared_->options, fingerprint_);
  has_engine_.store(true, std::memory_order_release);
  return engine_;
}

ir::Model WeightSet::model() const { return revised(*shared_, replaced_); }
std::string WeightSet::file() const { return revised_file(*shared_, replaced_); }

}  // namespace rondel::runtime
