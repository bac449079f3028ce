// The protocol's gRPC messages, as bytes. What reads one throws Refusal if it is malformed.
#pragma once

#include <string>
#include <string_view>

#include "protocol/messages.h"
#include "tools/serve/service.h"

namespace rondel::serve {

inline constexpr std::string_view kInferenceService = "inference.GRPCInferenceService";
inline constexpr std::string_view kHealthCheckMethod = "/grpc.health.v1.Health/Check";

struct ModelName {
  std::string name;
  std::string version;
};

// Sets the request's id before it can refuse anything else.
[[nodiscard]] ModelName read_grpc_request(std::string_view message,
                                          protocol::InferRequest& request);
[[nodiscard]] std::string write_grpc_response(const protocol::InferResponse& response,
                                              bool on_stream);
[[nodiscard]] std::string write_stream_error(std::string_view id, std::string_view cause);

// The reply to any call but the two of inference. Those of the repository are slow.
[[nodiscard]] std::string answer_grpc_call(Service& service, std::string_view method,
                                           std::string_view message);

}  // namespace rondel::serve
