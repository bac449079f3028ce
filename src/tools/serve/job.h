#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "protocol/messages.h"
#include "protocol/refusal.h"
#include "tools/serve/options.h"

namespace rondel::serve {

using protocol::cite;
using protocol::Refusal;
using protocol::Status;

class ModelVersion;
struct Sequence;

// An inference request, and the way back to its client. It gets one answer or one refusal, on any
// thread. If answer() throws, refuse() follows.
class Job {
 public:
  virtual ~Job() = default;

  virtual void answer(const protocol::InferResponse& response) = 0;
  virtual void refuse(const Refusal& refusal) = 0;

  [[nodiscard]] std::optional<Clock::time_point> deadline() const {
    return request.timeout ? std::optional(arrived + *request.timeout) : std::nullopt;
  }

  protocol::InferRequest request;
  std::string wanted_version;  // Empty if the request names none.
  // A WebSocket keeps its sequence here, where no other client can name it.
  std::shared_ptr<std::optional<Sequence>> socket_sequence;

  // The version on which a new sequence would start, until the batch finds the sequence's own.
  std::shared_ptr<ModelVersion> version;
  std::string answering_version;
  bool uses_state = true;  // False for a plain call of the model.
  std::int64_t rows = 1;
  std::int64_t input_bytes = 0;
  const Clock::time_point arrived = Clock::now();
  Clock::time_point started{};  // When it left the queue, if it did.
};

using JobPtr = std::unique_ptr<Job>;

}  // namespace rondel::serve
