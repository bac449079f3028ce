#pragma once

// Boost 1.74's Asio needs this first.
#include <utility>
//
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <functional>
#include <memory>
#include <string>

namespace rondel::net {

namespace asio = boost::asio;
using Failure = boost::system::error_code;
using Socket = asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type>;

// A connection with or without TLS, so that what is above it is compiled only once.
class Channel {
 public:
  using Handler = std::function<void(const Failure&, std::size_t bytes)>;

  explicit Channel(Socket socket) : socket_(std::move(socket)) {}
  virtual ~Channel() = default;

  // May call `done` before it returns.
  virtual void handshake(Handler done);
  virtual void read_some(asio::mutable_buffer space, Handler done);
  virtual void write_all(asio::const_buffer bytes, Handler done);

  [[nodiscard]] Socket& socket() noexcept { return socket_; }
  // Pending operations end with a failure.
  void close() noexcept;

 private:
  Socket socket_;
};

using ChannelMaker = std::function<std::unique_ptr<Channel>(Socket)>;

[[nodiscard]] std::unique_ptr<Channel> plain_channel(Socket socket);
// Both take PEM files, and throw Error if one is unusable.
[[nodiscard]] ChannelMaker tls_server_channels(const std::string& certificate_file,
                                               const std::string& key_file);
// The server must prove to be `host`. Without a file, the system's authorities are trusted.
[[nodiscard]] ChannelMaker tls_client_channels(const std::string& host,
                                               const std::string& authority_file);

}  // namespace rondel::net
