#include "net/blocking_connection.h"

#include "net/channel.h"
//
#include <boost/asio/connect.hpp>

#include "rondel/error.h"

namespace rondel::net {

struct BlockingConnection::State {
  // Starts one operation, and runs it on this thread. Returns its count of bytes.
  std::size_t await(const std::function<void(const Channel::Handler&)>& start) {
    std::optional<Failure> outcome;
    std::size_t count = 0;
    io.restart();
    start([&](const Failure& failure, std::size_t bytes) {
      outcome = failure;
      count = bytes;
    });
    io.run_for(timeout);
    if (!outcome) {
      channel->close();
      io.run();  // The handler refers to this frame.
      throw Error(ErrorCode::kTimedOut, "no answer came in time");
    }
    if (*outcome) throw Error(ErrorCode::kIo, outcome->message());
    return count;
  }

  asio::io_context io{1};
  ChannelMaker make_channel = plain_channel;
  std::unique_ptr<Channel> channel;
  std::chrono::nanoseconds timeout{};
};

BlockingConnection::BlockingConnection(const std::string& host, std::uint16_t port,
                                       const std::optional<std::string>& authority_file,
                                       std::chrono::duration<double> timeout)
    : state_(std::make_unique<State>()) {
  State& own = *state_;
  own.timeout = std::chrono::duration_cast<std::chrono::nanoseconds>(timeout);
  if (authority_file) own.make_channel = tls_client_channels(host, *authority_file);
  own.channel = own.make_channel(Socket(own.io));
  Failure failure;
  const auto places = asio::ip::tcp::resolver(own.io).resolve(host, std::to_string(port), failure);
  if (failure) throw Error(ErrorCode::kIo, failure.message());
  own.await([&](const Channel::Handler& done) {
    asio::async_connect(own.channel->socket(), places,
                        [done](const Failure& result, const asio::ip::tcp::endpoint& /*place*/) {
                          done(result, 0);
                        });
  });
  own.channel->socket().set_option(asio::ip::tcp::no_delay(true), failure);
  own.await([&](const Channel::Handler& done) { own.channel->handshake(done); });
}

BlockingConnection::~BlockingConnection() = default;

void BlockingConnection::write(std::string_view bytes) {
  state_->await([&](const Channel::Handler& done) {
    state_->channel->write_all(asio::buffer(bytes.data(), bytes.size()), done);
  });
}

std::size_t BlockingConnection::read_some(std::span<char> space) {
  return state_->await([&](const Channel::Handler& done) {
    state_->channel->read_some(asio::buffer(space.data(), space.size()), done);
  });
}

}  // namespace rondel::net
