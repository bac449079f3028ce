#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "ort_api.h"
#include "part.h"

namespace rondel::provider {

// Runs a part as one node of ONNX Runtime's graph. Any number of threads may run it at once.
class FusedNode : public OrtNodeComputeInfo {
 public:
  // With 0 `threads`, it uses as many as ONNX Runtime's session does.
  FusedNode(Part part, const Ort::ConstNode& node, int threads);

 private:
  void compute(const Ort::KernelContext& context);
  void run_on_rondel(const Ort::KernelContext& context) const;
  void run_on_onnxruntime(const Ort::KernelContext& context);

  Part part_;
  int threads_;
  std::once_flag threads_chosen_;
  // The model's inputs, and their places among the node's.
  std::vector<std::string> input_names_;
  std::vector<std::size_t> input_places_;
  std::vector<std::string> output_names_;  // In the node's order.
  // Some refusals come only with the first inputs. The part then runs in a session of its own.
  std::once_flag fallback_opened_;
  std::optional<Ort::Session> fallback_;
  std::atomic<bool> has_fallen_back_ = false;
};

}  // namespace rondel::provider
