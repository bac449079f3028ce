#pragma once

#include <cstdint>
#include <memory>

#include "tools/serve/service.h"

namespace rondel::serve {

// The protocol's gRPC calls, on a thread of their own. This header shows nothing of gRPC.
class GrpcServer {
 public:
  // Port 0 takes a free one. Throws Error if it cannot listen.
  GrpcServer(Service& service, std::uint16_t port);
  // Stops listening, answers what was accepted, and ends every stream.
  ~GrpcServer();

  [[nodiscard]] std::uint16_t port() const noexcept;

 private:
  class Listener;
  class Call;
  std::unique_ptr<Listener> listener_;
};

}  // namespace rondel::serve
