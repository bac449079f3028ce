#include "rondel/calibration.h"

#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include "base/fail.h"
#include "ir/fingerprint.h"
#include "model/narrowable.h"
#include "model/nodes.h"
#include "model/precisions.h"
#include "onnx/save.h"
#include "session/calibration_samples.h"
#include "session/engine.h"

namespace rondel {
namespace {

// The error on the samples is held to this share of the error that is allowed. On public models,
// other inputs gave up to seven times the error of a single sample.
constexpr double kBudgetShare = 0.1;

// With exactly these precisions. The nodes' other annotations stay.
Model with_precisions(const Model& model, const std::vector<CalibratedMatrix>& matrices) {
  ir::Model changed = model.contents();
  model::rewrite_graphs(changed.graph, [&](ir::Graph& graph) {
    for (ir::Node& node : graph.nodes) {
      const ir::OperatorCall& call = model::call_of(node);
      if (!model::takes_precision(call.name)) continue;
      const Annotation old = node.annotation ? *node.annotation : Annotation{};
      Annotation annotation = old;
      annotation.precision = annotation.recurrent_precision = "";
      for (const CalibratedMatrix& matrix : matrices) {
        if (matrix.node != call.node_name || matrix.precision == "fp32") continue;
        (matrix.is_recurrent ? annotation.recurrent_precision : annotation.precision) =
            matrix.precision;
      }
      if (annotation == old) continue;
      model::store_precisions(changed.metadata, call.node_name, annotation);
      node.annotation = std::make_shared<const Annotation>(annotation);
    }
  });
  return Model(std::move(changed));
}

SessionOptions in_float32(SessionOptions options) {
  options.precision = "fp32";
  options.device = "cpu";
  return options;
}

class Calibrator {
 public:
  Calibrator(const Model& model, std::span<const NamedTensors> samples, double max_error,
             const CalibrationOptions& options)
      : options_(in_float32(options.session)),
        progress_(options.progress),
        result_{.model = with_precisions(model, {}), .budget = kBudgetShare * max_error},
        reference_(result_.model, options_),
        samples_(reference_, samples) {
    result_.matrices =
        model::find_matrices(runtime::Engine(result_.model.contents(), options_).model());
    for (CalibratedMatrix& matrix : result_.matrices) {
      if (matrix.reason.empty()) open_.push_back(&matrix);
    }
    total_ = 2 * static_cast<int>(open_.size()) + 2;
  }

  Calibration run() && {
    measure_each_alone();
    narrow_to_int16();
    narrow_to_int8();
    measure_gain();
    result_.model = with_precisions(result_.model, result_.matrices);
    done_ = total_;
    if (progress_) progress_(done_, total_);
    return std::move(result_);
  }

 private:
  [[nodiscard]] Session session() const {
    return Session(with_precisions(result_.model, result_.matrices), options_);
  }

  double measure() {
    const double error = samples_.error_of(session());
    done_ = std::min(done_ + 1, total_ - 1);
    if (progress_) progress_(done_, total_);
    return error;
  }

  // A matrix that changes nothing is not narrowed by the kernels, or the samples never reach it.
  void measure_each_alone() {
    for (CalibratedMatrix* matrix : open_) {
      matrix->precision = "int8";
      matrix->int8_error = measure();
      matrix->precision = "fp32";
      if (matrix->int8_error == 0.0) matrix->reason = "narrowing it changes no output";
    }
    std::erase_if(open_, [](const CalibratedMatrix* matrix) { return !matrix->reason.empty(); });
  }

  // All of them, and then fewer, without the most sensitive, until they are within the budget.
  void narrow_to_int16() {
    std::ranges::stable_sort(open_, {}, &CalibratedMatrix::int8_error);
    for (CalibratedMatrix* matrix : open_) matrix->precision = "int16";
    for (; !open_.empty(); open_.pop_back()) {
      if (const double error = measure(); error <= result_.budget) {
        result_.error = error;
        return;
      }
      open_.back()->precision = "fp32";
    }
  }

  // Those first that save the most for their error. Errors may cancel on the samples and not on
  // other inputs, so the root of the sum of their squares must be within the budget too.
  void narrow_to_int8() {
    const auto variance = [](const CalibratedMatrix* matrix) {
      return std::pow(matrix->int8_error.value_or(0), 2);
    };
    std::ranges::stable_sort(open_, {}, [&](const CalibratedMatrix* matrix) {
      return variance(matrix) / static_cast<double>(matrix->weights);
    });
    double spent = result_.error * result_.error;
    for (CalibratedMatrix* matrix : open_) {
      if (std::sqrt(spent + variance(matrix)) > result_.budget) continue;
      matrix->precision = "int8";
      if (const double error = measure(); error <= result_.budget) {
        spent += variance(matrix);
        result_.error = error;
      } else {
        matrix->precision = "int16";
      }
    }
  }

  // The best of a few runs of each, in turn. A model that got slower goes back to float32.
  void measure_gain() {
    using Clock = std::chrono::steady_clock;
    constexpr int kMinRounds = 3;
    constexpr std::chrono::milliseconds kMinTime{100};
    constexpr double kMinGain = 0.95;  // Anything nearer to 1 may be noise.
    if (open_.empty()) return;
    const std::array sessions{reference_, session()};
    std::array best{Clock::duration::max(), Clock::duration::max()};
    const Clock::time_point began = Clock::now();
    // A loss may be a busy machine's doing, so it is believed only after a longer look.
    for (int round = 0, patience = 1;
         round < patience * kMinRounds || Clock::now() - began < patience * kMinTime; ++round) {
      for (std::size_t i = 0; i < sessions.size(); ++i) {
        const Clock::time_point start = Clock::now();
        (void)samples_.run(sessions[i]);
        best[i] = std::min(best[i], Clock::now() - start);
      }
      result_.gain = std::chrono::duration<double>(best[0]) / best[1];
      patience = result_.gain < kMinGain ? 8 : 1;
    }
    if (result_.gain >= kMinGain) return;
    for (CalibratedMatrix* matrix : open_) {
      matrix->precision = "fp32";
      matrix->reason = "the narrowed model was slower";
    }
    result_.error = 0;
    result_.gain = 1;
  }

  SessionOptions options_;
  std::function<void(int, int)> progress_;
  Calibration result_;
  Session reference_;
  runtime::CalibrationSamples samples_;
  std::vector<CalibratedMatrix*> open_;  // Those of the result that may yet be narrowed.
  int done_ = 0;
  int total_ = 0;
};

}  // namespace

std::string Calibration::table() const {
  if (matrices.empty()) return "No matrix is large enough to gain from narrowing.\n";
  std::string text =
      fmt::format("{:>9}  {:>13}  {:9}  matrix\n", "weights", "error in int8", "precision");
  for (const CalibratedMatrix& matrix : matrices) {
    text +=
        fmt::format("{:9}  {:>13}  {:9}  {}{}{}{}\n", matrix.weights,
                    matrix.int8_error ? fmt::format("{:.1e}", *matrix.int8_error) : "-",
                    matrix.precision, quote(matrix.node), matrix.is_recurrent ? ", recurrent" : "",
                    matrix.reason.empty() ? "" : ": ", matrix.reason);
  }
  return text +
         fmt::format(
             "On the samples: an error of {:.1e} in a budget of {:.1e}, and {:.2f} times the "
             "speed of float32.\n",
             error, budget, gain);
}

Calibration calibrate(const Model& model, std::span<const NamedTensors> samples, double max_error,
                      const CalibrationOptions& options) {
  if (!std::isfinite(max_error) || max_error < 0)
    fail(ErrorCode::kInvalidArgument, "expected a finite max_error of 0 or more, got {}",
         max_error);
  Calibration result = Calibrator(model, samples, max_error, options).run();
  ir::Model calibrated = result.model.contents();
  calibrated.metadata.properties[model::kCalibratedErrorKey] = fmt::to_string(max_error);
  try {
    // So that a snapshot opens in a session of the saved file.
    calibrated.file_fingerprint = ir::fingerprint_of_bytes(onnx::file_of(calibrated, {}));
  } catch (const Error&) {
    calibrated.file_fingerprint = model.contents().file_fingerprint;  // It cannot be saved.
  }
  result.model = Model(std::move(calibrated));
  return result;
}

}  // namespace rondel
