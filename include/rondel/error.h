#pragma once

#include <stdexcept>
#include <string>

namespace rondel {

enum class ErrorCode {
  kIo,               // A file could not be read or written.
  kInvalidModel,     // The model breaks the ONNX specification.
  kUnsupported,      // The model is valid, but needs something that rondel lacks.
  kInvalidInput,     // An input is missing, or its type, shape or values do not fit the model.
  kInvalidArgument,  // An option or argument is out of range.
  kLimitExceeded,    // A stated limit was passed, or memory ran out.
  kOperatorFailed,   // An operator threw something other than an Error.
  kCancelled,        // The caller asked the run to stop.
  kTimedOut,         // The run passed its deadline.
  kInvalidSnapshot,  // A snapshot is damaged, or belongs to another model.
};

// Every refusal. The code is for programs; what() names the node, operator and cause for people.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace rondel
