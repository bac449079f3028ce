#include "net/http_client.h"

#include "net/channel.h"
//
#include <fmt/core.h>
#include <unistd.h>

#include <boost/asio/connect.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <thread>
#include <vector>

#include "base/fork.h"
#include "net/message_reader.h"
#include "rondel/error.h"

namespace rondel::net {

// A thread and its connections, which are of no use to a forked child.
struct ClientLoop {
  pid_t process = getpid();
  asio::io_context io{1};
  asio::executor_work_guard<asio::io_context::executor_type> work{io.get_executor()};
  std::vector<std::shared_ptr<Channel>> kept;
  std::thread thread{[this] { io.run(); }};
};

struct HttpClient::Peer {
  // The parent's thread does not exist here, and its sockets are not ours to end.
  void abandon_if_forked() {
    if (loop && loop->process != getpid()) [[maybe_unused]]
      const ClientLoop* left = loop.release();
  }

  Url url;
  ChannelMaker make_channel = plain_channel;
  Mutex mutex;
  std::unique_ptr<ClientLoop> loop;
};

// Runs on the loop's thread.
class HttpClient::Call : public std::enable_shared_from_this<Call> {
 public:
  Call(Peer& peer, HttpPost request)
      : peer_(peer), loop_(*peer.loop), request_(std::move(request)) {
    request_.body.insert(
        0, fmt::format("POST {}{} HTTP/1.1\r\nHost: {}\r\nContent-Length: {}\r\n{}\r\n",
                       peer.url.path, request_.path, host_and_port(peer.url.host, *peer.url.port),
                       request_.body.size(), request_.headers));
  }

  void start() {
    reader_.begin_message(request_.max_reply_bytes);
    timer_.expires_at(request_.deadline);
    timer_.async_wait([self = shared_from_this()](const Failure& cancelled) {
      if (!cancelled) self->fail(ErrorCode::kTimedOut, "no answer came before the deadline");
    });
    if (loop_.kept.empty()) return connect();
    channel_ = std::move(loop_.kept.back());
    loop_.kept.pop_back();
    may_be_stale_ = true;
    send(0);
  }

 private:
  using Step = void (Call::*)(std::size_t bytes);

  Channel::Handler then(Step step) {
    return [self = shared_from_this(), step](const Failure& failure, std::size_t bytes) {
      if (!self->request_.done) return;
      try {
        failure ? self->recover(failure) : (*self.*step)(bytes);
      } catch (const std::exception& error) {
        self->fail(ErrorCode::kIo, error.what());
      }
    };
  }

  void connect() {
    resolver_.async_resolve(
        peer_.url.host, std::to_string(*peer_.url.port),
        [this, go_on = then(&Call::dial)](const Failure& failure, const auto& places) {
          places_ = places;
          go_on(failure, 0);
        });
  }

  void dial(std::size_t /*bytes*/) {
    channel_ = peer_.make_channel(Socket(loop_.io));
    asio::async_connect(channel_->socket(), places_,
                        [go_on = then(&Call::greet)](const Failure& failure,
                                                     const asio::ip::tcp::endpoint& /*place*/) {
                          go_on(failure, 0);
                        });
  }

  void greet(std::size_t /*bytes*/) {
    channel_->socket().set_option(asio::ip::tcp::no_delay(true));
    channel_->handshake(then(&Call::send));
  }

  void send(std::size_t /*bytes*/) {
    channel_->write_all(asio::buffer(request_.body), then(&Call::read));
  }

  void read(std::size_t /*bytes*/) { channel_->read_some(reader_.space(), then(&Call::take)); }

  void take(std::size_t bytes) {
    may_be_stale_ = false;
    reader_.commit(bytes);
    Failure failure = reader_.parse();
    if (!failure && reader_.parser().is_header_done()) failure = reader_.parse();
    if (failure) return fail(ErrorCode::kIo, "its answer is unreadable: " + failure.message());
    if (!reader_.parser().is_done()) return read(0);
    if (reader_.parser().keep_alive() && !reader_.has_unread()) loop_.kept.push_back(channel_);
    succeed();
  }

  void recover(const Failure& failure) {
    if (std::exchange(may_be_stale_, false)) return connect();
    // An answer without a length ends with its connection.
    if (failure == asio::error::eof && reader_.parser().is_header_done() &&
        reader_.parser().need_eof()) {
      return succeed();
    }
    fail(ErrorCode::kIo, failure.message());
  }

  void succeed() {
    const auto& message = reader_.parser().get();
    finish(nullptr, {static_cast<int>(message.result_int()), message.body(),
                     [this](std::string_view name) { return reader_.header(name); }});
  }

  void fail(ErrorCode code, const std::string& cause) {
    if (!request_.done) return;
    resolver_.cancel();
    if (channel_) channel_->close();
    finish(std::make_exception_ptr(Error(code, cause)), {});
  }

  void finish(const std::exception_ptr& error, const HttpReply& reply) {
    timer_.cancel();
    std::exchange(request_.done, nullptr)(error, reply);
  }

  Peer& peer_;
  ClientLoop& loop_;
  HttpPost request_;  // Its `done` is null once it has been called.
  asio::steady_timer timer_{loop_.io};
  asio::ip::tcp::resolver resolver_{loop_.io};
  asio::ip::tcp::resolver::results_type places_;
  std::shared_ptr<Channel> channel_;
  MessageReader<false> reader_;
  bool may_be_stale_ = false;
};

HttpClient::HttpClient(const Url& server, const std::string& authority_file)
    : peer_(std::make_unique<Peer>()) {
  const bool is_secure = server.scheme == "https";
  if ((!is_secure && server.scheme != "http") || !server.user.empty() || !server.password.empty())
    throw Error(ErrorCode::kInvalidArgument, "expected an http:// or https:// URL without a user");
  peer_->url = server;
  peer_->url.port = server.port.value_or(is_secure ? 443 : 80);
  if (is_secure) peer_->make_channel = tls_client_channels(server.host, authority_file);
}

HttpClient::~HttpClient() {
  peer_->abandon_if_forked();
  if (!peer_->loop) return;
  peer_->loop->io.stop();
  peer_->loop->thread.join();
}

void HttpClient::post(HttpPost request) {
  const auto lock = peer_->mutex.lock_or_reset(peer_->loop);
  peer_->abandon_if_forked();
  if (!peer_->loop) peer_->loop = std::make_unique<ClientLoop>();
  asio::post(peer_->loop->io,
             [call = std::make_shared<Call>(*peer_, std::move(request))] { call->start(); });
}

}  // namespace rondel::net
