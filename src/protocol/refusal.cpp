#include "protocol/refusal.h"

#include <new>

#include "rondel/error.h"

namespace rondel::protocol {
namespace {

Status status_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::kIo:
    case ErrorCode::kOperatorFailed:
      return Status::kInternal;
    case ErrorCode::kInvalidSnapshot:
      return Status::kConflict;
    case ErrorCode::kTimedOut:
      return Status::kTimedOut;
    default:
      return Status::kBadRequest;
  }
}

}  // namespace

Refusal refusal_for(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const Refusal*>(&error)) return *refusal;
  if (const auto* own = dynamic_cast<const Error*>(&error))
    return {status_for(own->code()), "{}", error.what()};
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr)
    return {Status::kUnavailable, "the server is out of memory"};
  return {Status::kInternal, "{}", error.what()};
}

Refusal unsupported_output(std::string_view name) {
  return {Status::kUnsupported, "output {}: classification and shared memory are not supported",
          cite(name)};
}

std::string printable(std::string_view text) {
  std::string safe;
  for (const unsigned char c : text)
    safe += c < ' ' || c > '~' ? fmt::format("\\x{:02x}", c) : std::string(1, static_cast<char>(c));
  return safe;
}

std::string cite(std::string_view text) {
  constexpr std::size_t kMaxBytes = 200;
  return fmt::format("'{}{}'", printable(text.substr(0, kMaxBytes)),
                     text.size() > kMaxBytes ? "..." : "");
}

}  // namespace rondel::protocol
