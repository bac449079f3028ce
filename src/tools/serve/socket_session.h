#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "net/http_server.h"
#include "net/url.h"
#include "tools/serve/served_model.h"

namespace rondel::serve {

// The one sequence of a WebSocket, which ends when this object does. It is for one thread at a
// time.
class SocketSession {
 public:
  // The query gives the shape of a binary frame, and the values of inputs with one element. Throws
  // Refusal if they do not fit, or if the model takes no sequences.
  SocketSession(ServedModel& model, std::string_view version, const net::Query& query);
  SocketSession(const SocketSession&) = delete;
  SocketSession& operator=(const SocketSession&) = delete;
  ~SocketSession() { model_.count_sockets(-1); }

  // Makes the job the sequence's next chunk. A text message is an inference request in JSON, and a
  // binary one is the bytes of the one input that the query leaves open. Throws Refusal.
  void fill(Job& job, std::string_view message, bool is_text);
  [[nodiscard]] ServedModel& model() const noexcept { return model_; }

 private:
  ServedModel& model_;
  const VersionPtr version_;
  const std::string id_;
  std::optional<Shape> frame_shape_;
  NamedTensors constants_;
  std::shared_ptr<std::optional<Sequence>> sequence_ = std::make_shared<std::optional<Sequence>>();
  bool has_started_ = false;
};

// A browser lets any page open a WebSocket to any server, and only says where the page is from.
// Throws Refusal unless that is this server, or an origin that the options allow.
void check_origin(const net::Exchange& exchange, const Options& options);

}  // namespace rondel::serve
