#include "net/channel.h"

#include <fmt/core.h>

#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/host_name_verification.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>

#include "rondel/error.h"

namespace rondel::net {
namespace {

namespace ssl = asio::ssl;

class TlsChannel final : public Channel {
 public:
  // A server has no `peer` to check.
  TlsChannel(Socket connected, ssl::context& context, std::string peer)
      : Channel(std::move(connected)), stream_(socket(), context), peer_(std::move(peer)) {
    if (!peer_.empty()) {
      SSL_ctrl(stream_.native_handle(), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
               peer_.data());
    }
  }

  void handshake(Handler done) override {
    stream_.async_handshake(peer_.empty() ? ssl::stream_base::server : ssl::stream_base::client,
                            [done = std::move(done)](const Failure& failure) { done(failure, 0); });
  }
  void read_some(asio::mutable_buffer space, Handler done) override {
    stream_.async_read_some(space, std::move(done));
  }
  void write_all(asio::const_buffer bytes, Handler done) override {
    asio::async_write(stream_, bytes, std::move(done));
  }

 private:
  ssl::stream<Socket&> stream_;
  std::string peer_;
};

std::shared_ptr<ssl::context> tls_context(ssl::context::method side) {
  auto context = std::make_shared<ssl::context>(side);
  context->set_options(ssl::context::default_workarounds | ssl::context::no_tlsv1 |
                       ssl::context::no_tlsv1_1);
  return context;
}

void check_pem(const Failure& failure, std::string_view role, std::string_view file) {
  if (!failure) return;
  throw Error(
      ErrorCode::kIo,
      fmt::format("cannot use '{}' as the TLS {}: expected a readable PEM file that fits: {}", file,
                  role, failure.message()));
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): an override keeps it.
void Channel::handshake(Handler done) { done({}, 0); }

void Channel::read_some(asio::mutable_buffer space, Handler done) {
  socket_.async_read_some(space, std::move(done));
}

void Channel::write_all(asio::const_buffer bytes, Handler done) {
  asio::async_write(socket_, bytes, std::move(done));
}

void Channel::close() noexcept {
  Failure ignored;
  socket_.close(ignored);
}

std::unique_ptr<Channel> plain_channel(Socket socket) {
  return std::make_unique<Channel>(std::move(socket));
}

ChannelMaker tls_server_channels(const std::string& certificate_file, const std::string& key_file) {
  const auto context = tls_context(ssl::context::tls_server);
  Failure failure;
  context->use_certificate_chain_file(certificate_file, failure);
  check_pem(failure, "certificate", certificate_file);
  context->use_private_key_file(key_file, ssl::context::pem, failure);
  check_pem(failure, "key", key_file);
  // TLS 1.3 sends its tickets unasked, just as the client writes its request. That can stall a
  // client that reads on another thread, as Python's websockets does.
  SSL_CTX_set_num_tickets(context->native_handle(), 0);
  return [context](Socket socket) {
    return std::make_unique<TlsChannel>(std::move(socket), *context, "");
  };
}

ChannelMaker tls_client_channels(const std::string& host, const std::string& authority_file) {
  const auto context = tls_context(ssl::context::tls_client);
  Failure failure;
  if (authority_file.empty()) {
    context->set_default_verify_paths(failure);
  } else {
    context->load_verify_file(authority_file, failure);
  }
  check_pem(failure, "authority", authority_file);
  context->set_verify_mode(ssl::verify_peer);
  context->set_verify_callback(ssl::host_name_verification(host));
  return [context, host](Socket socket) {
    return std::make_unique<TlsChannel>(std::move(socket), *context, host);
  };
}

}  // namespace rondel::net
