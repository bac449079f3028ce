#pragma once

#include "net/channel.h"
//
#include <boost/beast/http/message.hpp>
#include <boost/beast/http/string_body.hpp>
#include <cstdint>
#include <memory>
#include <string_view>

namespace rondel::net {

// The server's end of a WebSocket, on a channel that outlives it. Each call ends with its handler.
// One read may be in progress beside one write or close.
class WebSocket {
 public:
  using Request = boost::beast::http::request<boost::beast::http::string_body>;
  enum class CloseCode : std::uint16_t { kGoingAway = 1001, kRefused = 1008 };

  WebSocket(Channel& channel, std::uint64_t max_message_bytes);
  ~WebSocket();

  [[nodiscard]] static bool is_asked_for(const Request& request);

  void accept(const Request& request, Channel::Handler done);
  // Fails when the client closes the socket.
  void read(Channel::Handler done);
  void write_text(std::string_view text, Channel::Handler done);
  void close(CloseCode code, Channel::Handler done);

  // Both are of the latest message that was read.
  [[nodiscard]] std::string_view message() const;
  [[nodiscard]] bool is_text() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rondel::net
