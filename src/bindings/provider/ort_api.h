// ONNX Runtime's C++ interface. The provider links to nothing of ONNX Runtime's: the copy that
// loads it hands over a table of functions.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <exception>
#include <optional>
#include <string>

#include "rondel/tensor.h"

namespace rondel::provider {

// Empty for the element types that the provider leaves to ONNX Runtime.
[[nodiscard]] std::optional<DType> dtype_from(ONNXTensorElementDataType type) noexcept;

void log(const Ort::Logger& logger, OrtLoggingLevel level, const std::string& message);

// Runs `work` for a C caller, which must never see an exception.
template <class Work>
OrtStatus* status_of(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const Ort::Exception& error) {
    return Ort::GetApi().CreateStatus(error.GetOrtErrorCode(), error.what());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
  }
}

}  // namespace rondel::provider
