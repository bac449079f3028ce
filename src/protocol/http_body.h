// The protocol's HTTP bodies: JSON, and after it the bytes of the tensors that are binary.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "protocol/messages.h"

namespace rondel::protocol {

// The header that says where the JSON ends.
inline constexpr std::string_view kJsonLengthHeader = "Inference-Header-Content-Length";

struct Body {
  std::string bytes;
  std::string json_length;  // The header's value. Empty if all is JSON.

  // That header as a whole line, or nothing.
  [[nodiscard]] std::string header_line() const;
};

// These throw Refusal for what is malformed. A request whose JSON has the length 0 is bare bytes.
[[nodiscard]] InferRequest read_request(std::string_view body, std::string_view json_length);
[[nodiscard]] NamedTensors read_response(std::string_view body, std::string_view json_length);

// What the repository's calls may say. An empty body says nothing.
struct RepositoryRequest {
  bool only_ready = false;
  bool has_overrides = false;  // A configuration or files, sent along with a load.
};
[[nodiscard]] RepositoryRequest read_repository_request(std::string_view body);

// The message in a refusal's body, or else the body, made safe to show.
[[nodiscard]] std::string read_error(std::string_view body);

// Asks for binary outputs.
[[nodiscard]] Body write_request(std::span<const Outgoing> inputs,
                                 std::span<const std::string> outputs);
[[nodiscard]] Body write_response(const InferResponse& response);
[[nodiscard]] std::string write_error(std::string_view message);

}  // namespace rondel::protocol
