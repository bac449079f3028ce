#include "net/web_socket.h"

#include <boost/asio/post.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/websocket/stream.hpp>

namespace rondel::net {

// Makes a channel the kind of stream that Beast asks for, so that Beast is compiled only once for
// connections with and without TLS.
class ChannelStream {
 public:
  using executor_type = Socket::executor_type;

  explicit ChannelStream(Channel& channel) : channel_(channel) {}

  [[nodiscard]] executor_type get_executor() { return channel_.socket().get_executor(); }

  template <class Buffers, class Done>
  void async_read_some(const Buffers& buffers, Done done) {
    channel_.read_some(boost::beast::buffers_front(buffers), copyable(std::move(done)));
  }
  // A frame's header and its payload are joined, so that they leave in one packet.
  template <class Buffers, class Done>
  void async_write_some(const Buffers& buffers, Done done) {
    outgoing_.resize(asio::buffer_size(buffers));
    asio::buffer_copy(asio::buffer(outgoing_), buffers);
    channel_.write_all(asio::buffer(outgoing_), copyable(std::move(done)));
  }

  friend void beast_close_socket(ChannelStream& stream) { stream.channel_.close(); }
  // The connection's owner closes the socket.
  template <class Done>
  friend void async_teardown(boost::beast::role_type /*role*/, ChannelStream& stream, Done done) {
    asio::post(stream.get_executor(), [own = std::move(done)]() mutable { own(Failure()); });
  }

 private:
  template <class Done>
  static Channel::Handler copyable(Done done) {
    return [own = std::make_shared<Done>(std::move(done))](
               const Failure& failure, std::size_t bytes) { (*own)(failure, bytes); };
  }

  Channel& channel_;
  std::string outgoing_;
};

struct WebSocket::State {
  explicit State(Channel& channel) : stream(channel) {}

  boost::beast::websocket::stream<ChannelStream, /*deflateSupported=*/false> stream;
  boost::beast::flat_buffer incoming;
};

WebSocket::WebSocket(Channel& channel, std::uint64_t max_message_bytes)
    : state_(std::make_unique<State>(channel)) {
  state_->stream.read_message_max(max_message_bytes);
  state_->stream.auto_fragment(false);
  state_->stream.text(true);
}

WebSocket::~WebSocket() = default;

bool WebSocket::is_asked_for(const Request& request) {
  return boost::beast::websocket::is_upgrade(request);
}

void WebSocket::accept(const Request& request, Channel::Handler done) {
  state_->stream.async_accept(
      request, [done = std::move(done)](const Failure& failure) { done(failure, 0); });
}

void WebSocket::read(Channel::Handler done) {
  state_->incoming.clear();
  state_->stream.async_read(state_->incoming, std::move(done));
}

void WebSocket::write_text(std::string_view text, Channel::Handler done) {
  state_->stream.async_write(asio::buffer(text.data(), text.size()), std::move(done));
}

void WebSocket::close(CloseCode code, Channel::Handler done) {
  state_->stream.async_close(
      static_cast<std::uint16_t>(code),
      [done = std::move(done)](const Failure& failure) { done(failure, 0); });
}

std::string_view WebSocket::message() const {
  return {static_cast<const char*>(state_->incoming.data().data()), state_->incoming.size()};
}

bool WebSocket::is_text() const { return state_->stream.got_text(); }

}  // namespace rondel::net
