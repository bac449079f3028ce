#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace rondel::protocol {

// Each has the value of its HTTP status.
enum class Status {
  kBadRequest = 400,
  kUnauthenticated = 401,
  kForbidden = 403,
  kNotFound = 404,
  kWrongMethod = 405,
  kConflict = 409,
  kTooLarge = 413,
  kWrongEncoding = 415,
  kInternal = 500,
  kUnsupported = 501,
  kUnavailable = 503,
  kTimedOut = 504,
};

// Why a request was not served, in the protocol's terms.
class Refusal : public std::runtime_error {
 public:
  template <class... Arguments>
  Refusal(Status status, fmt::format_string<Arguments...> cause, Arguments&&... arguments)
      : std::runtime_error(fmt::format(cause, std::forward<Arguments>(arguments)...)),
        status_(status) {}

  [[nodiscard]] Status status() const noexcept { return status_; }

 private:
  Status status_;
};

// What a client is told of an exception, which may be a Refusal, an Error or any other.
[[nodiscard]] Refusal refusal_for(const std::exception& error);

// For an output that is asked for as classes or in shared memory, which are extensions of Triton's.
[[nodiscard]] Refusal unsupported_output(std::string_view name);

// Text with each byte that is not printable ASCII written as an escape.
[[nodiscard]] std::string printable(std::string_view text);
// Someone else's text, made short and printable, and put in quotes.
[[nodiscard]] std::string cite(std::string_view text);

}  // namespace rondel::protocol
