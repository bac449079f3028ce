// This header shows nothing of Asio.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace rondel::net {

// A client's connection, for one thread at a time. A call that fails throws Error, with kTimedOut
// if it took longer than the timeout, and the connection is then of no more use.
class BlockingConnection {
 public:
  // An authority file turns TLS on. If its name is empty, the system's authorities are trusted.
  BlockingConnection(const std::string& host, std::uint16_t port,
                     const std::optional<std::string>& authority_file,
                     std::chrono::duration<double> timeout);
  ~BlockingConnection();

  void write(std::string_view bytes);
  [[nodiscard]] std::size_t read_some(std::span<char> space);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rondel::net
