#pragma once

#include <cstdint>
#include <memory>

#include "protocol/messages.h"
#include "protocol/refusal.h"
#include "tools/serve/options.h"

namespace rondel::serve {

using protocol::cite;
using protocol::Refusal;
using protocol::Status;

// An inference request, and the way back to its client. It gets one answer or one refusal, on any
// thread. If answer() throws, refuse() follows.
class Job {
 public:
  virtual ~Job() = default;

  virtual void answer(const protocol::InferResponse& response) = 0;
  virtual void refuse(const Refusal& refusal) = 0;

  protocol::InferRequest request;
  const Clock::time_point arrived = Clock::now();
  Clock::time_point started{};  // When it left the queue, if it did.
  std::int64_t input_bytes = 0;
};

using JobPtr = std::unique_ptr<Job>;

}  // namespace rondel::serve
