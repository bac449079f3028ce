#include "net/http_server.h"

#include "net/channel.h"
//
#include <fmt/core.h>

#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <thread>
#include <unordered_set>
#include <vector>

#include "net/message_reader.h"
#include "net/url.h"
#include "net/web_socket.h"
#include "rondel/error.h"

namespace rondel::net {
namespace {

using Clock = std::chrono::steady_clock;

// Deadlines are looked at together, which costs a request less than a timer of its own would.
constexpr std::chrono::milliseconds kSweepPeriod{100};
// Closing with bytes unread sends a reset, which can overtake the refusal. So they are read first.
constexpr std::chrono::seconds kLinger{2};
// Connections over the limit that may be told so at once. Any more are just closed.
constexpr std::int64_t kMaxTurnedAway = 64;

}  // namespace

// All but the constructor and stop() run on the server's thread.
class HttpServer::Listener {
 public:
  Listener(const HttpServerOptions& own_options, std::uint16_t wanted_port,
           HttpHandler& own_handler);

  void begin_stop();
  void join() {
    if (thread_.joinable()) thread_.join();
  }
  void forget(const std::shared_ptr<Connection>& connection, bool was_admitted);

  const HttpServerOptions options;
  HttpHandler& handler;
  asio::io_context io{1};
  std::uint16_t port = 0;
  bool is_stopping = false;

 private:
  void accept();
  void admit(Socket socket);
  void sweep_soon();
  [[nodiscard]] std::vector<std::shared_ptr<Connection>> all() const {
    return {connections_.begin(), connections_.end()};
  }

  ChannelMaker make_channel_ = plain_channel;
  asio::basic_socket_acceptor<asio::ip::tcp, asio::io_context::executor_type> acceptor_{io};
  asio::steady_timer sweep_timer_{io};
  std::unordered_set<std::shared_ptr<Connection>> connections_;
  std::int64_t admitted_ = 0;
  bool is_accepting_ = false;
  bool is_sweeping_ = false;
  std::thread thread_;
};

// Takes one request at a time. Only the Exchange's functions are called from other threads.
class HttpServer::Connection final : public Exchange,
                                     public std::enable_shared_from_this<Connection> {
 public:
  Connection(Listener& listener, std::unique_ptr<Channel> channel, bool is_admitted)
      : listener_(listener), channel_(std::move(channel)), is_admitted_(is_admitted) {}

  void start() {
    enter(Phase::kIdle, is_admitted_ ? options().client_timeout : kLinger);
    reader_.begin_message(options().max_body_bytes);
    channel_->handshake(then(&Connection::greet));
  }

  void check_deadline(Clock::time_point now) {
    if (phase_ == Phase::kHandling || now < deadline_) return;
    if (phase_ == Phase::kAwaitingMessage)
      return close_web_socket(WebSocket::CloseCode::kGoingAway);
    if (phase_ != Phase::kHeader && phase_ != Phase::kBody) return close();
    refuse(408, fmt::format("the request did not arrive within {} s (--client-timeout)",
                            options().client_timeout.count()));
  }

  void close_if_idle() {
    Failure ignored;
    if (phase_ == Phase::kIdle && channel_->socket().available(ignored) == 0) close();
    if (phase_ == Phase::kAwaitingMessage) close_web_socket(WebSocket::CloseCode::kGoingAway);
  }

  [[nodiscard]] std::string_view method() const override {
    const auto text = reader_.parser().get().method_string();
    return {text.data(), text.size()};
  }
  [[nodiscard]] std::string_view target() const override {
    const auto text = reader_.parser().get().target();
    return {text.data(), text.size()};
  }
  [[nodiscard]] std::string_view header(std::string_view name) const override {
    return reader_.header(name);
  }
  [[nodiscard]] std::string_view body() const override {
    return web_socket_ ? web_socket_->message() : std::string_view(reader_.parser().get().body());
  }

  void drop_content() override {
    reader_.parser().get().clear();
    std::string().swap(reader_.parser().get().body());
  }

  void respond(const HttpResponse& response) override {
    if (web_socket_) return respond_with_message(response);
    compose(response, method() != "HEAD");
    asio::post(listener_.io, [self = shared_from_this()] {
      self->send(self->reader_.parser().keep_alive() && !self->listener_.is_stopping);
    });
  }

  // A client may send nothing more until it has been told that the socket is open.
  [[nodiscard]] bool asks_for_web_socket() const override {
    return WebSocket::is_asked_for(reader_.parser().get()) && !reader_.has_unread();
  }

  void open_web_socket(MessageHandler on_message) override {
    on_message_ = std::move(on_message);
    web_socket_.emplace(*channel_, options().max_body_bytes);
    enter(Phase::kSending, options().client_timeout);
    web_socket_->accept(reader_.parser().get(), then(&Connection::await_message));
  }

 private:
  enum class Phase {
    kIdle,
    kHeader,
    kBody,
    kHandling,
    kSending,
    kAwaitingMessage,
    kLingering,
    kClosed
  };
  using Step = void (Connection::*)(std::size_t bytes);

  [[nodiscard]] const HttpServerOptions& options() const { return listener_.options; }

  void enter(Phase phase, std::chrono::duration<double> limit) {
    phase_ = phase;
    deadline_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(limit);
  }

  // A failure in a step, such as a lack of memory, ends this connection alone.
  Channel::Handler then(Step step) {
    return [self = shared_from_this(), step](const Failure& failure, std::size_t bytes) {
      if (failure || self->phase_ == Phase::kClosed) return self->close();
      try {
        (*self.*step)(bytes);
      } catch (const std::exception&) {
        self->close();
      }
    };
  }

  void greet(std::size_t /*bytes*/) {
    if (is_admitted_) return read();
    refuse(503, fmt::format("the server has its limit of {} connections (--max-connections)",
                            options().max_connections));
  }

  void read(std::size_t /*bytes*/ = 0) {
    if (!std::exchange(is_reading_, true))
      channel_->read_some(reader_.space(), then(&Connection::take));
  }

  void take(std::size_t bytes) {
    is_reading_ = false;
    reader_.commit(bytes);
    if (phase_ == Phase::kSending) return;  // A timeout's refusal has overtaken this read.
    if (phase_ != Phase::kLingering) return parse();
    reader_.discard();
    read();
  }

  void parse() {
    if (phase_ == Phase::kIdle) enter(Phase::kHeader, options().client_timeout);
    if (const Failure failure = reader_.parse()) return refuse_malformed(failure);
    if (phase_ == Phase::kHeader && reader_.parser().is_header_done()) return begin_body();
    if (!reader_.parser().is_done()) return read();
    phase_ = Phase::kHandling;
    listener_.handler.handle(shared_from_this());
  }

  void begin_body() {
    if (const auto refusal = listener_.handler.screen(*this)) {
      compose(*refusal, true);
      return send(false);
    }
    phase_ = Phase::kBody;
    if (reader_.has_unread() || reader_.parser().is_done() ||
        !boost::beast::iequals(reader_.parser().get()[http::field::expect], "100-continue")) {
      return parse();
    }
    phase_ = Phase::kSending;
    out_ = "HTTP/1.1 100 Continue\r\n\r\n";
    channel_->write_all(asio::buffer(out_), then(&Connection::resume_body));
  }

  void resume_body(std::size_t /*bytes*/) {
    phase_ = Phase::kBody;
    read();
  }

  void refuse_malformed(const Failure& failure) {
    if (failure == http::error::body_limit) {
      return refuse(413, fmt::format("the body is over the limit of {} bytes (--max-body-bytes)",
                                     options().max_body_bytes));
    }
    if (failure == http::error::header_limit) {
      return refuse(431, fmt::format("the header is over the limit of {} bytes",
                                     MessageReader<true>::kMaxHeaderBytes));
    }
    refuse(400, "malformed HTTP: " + failure.message());
  }

  void refuse(int status, std::string_view cause) {
    compose(listener_.handler.refusal(status, cause), true);
    send(false);
  }

  void compose(const HttpResponse& response, bool with_body) {
    const auto reason = http::obsolete_reason(http::int_to_status(response.status));
    out_.clear();
    fmt::format_to(std::back_inserter(out_),
                   "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n{}\r\n",
                   response.status, std::string_view(reason.data(), reason.size()),
                   response.content_type, response.body.size(), response.more_headers);
    if (with_body) out_ += response.body;
  }

  void send(bool keep_alive) {
    if (!keep_alive || reader_.parser().get().version() < 11) {
      out_.insert(out_.find('\n') + 1,
                  keep_alive ? "Connection: keep-alive\r\n" : "Connection: close\r\n");
    }
    enter(Phase::kSending, options().client_timeout);
    channel_->write_all(asio::buffer(out_),
                        then(keep_alive ? &Connection::await_request : &Connection::linger));
  }

  void await_request(std::size_t sent) {
    if (listener_.is_stopping) return linger(sent);
    if (sent > MessageReader<true>::kMaxHeaderBytes) std::string().swap(out_);
    enter(Phase::kIdle, options().idle_timeout);
    reader_.begin_message(options().max_body_bytes);
    reader_.has_unread() ? parse() : read();
  }

  void linger(std::size_t /*bytes*/) {
    Failure ignored;
    channel_->socket().shutdown(Socket::shutdown_send, ignored);
    enter(Phase::kLingering, kLinger);
    reader_.begin_message(0);
    reader_.discard();
    read();
  }

  void await_message(std::size_t /*bytes*/) {
    if (listener_.is_stopping) return close_web_socket(WebSocket::CloseCode::kGoingAway);
    enter(Phase::kAwaitingMessage, options().idle_timeout);
    web_socket_->read(then(&Connection::take_message));
  }

  void take_message(std::size_t /*bytes*/) {
    if (phase_ != Phase::kAwaitingMessage) return;  // The server's close has overtaken this read.
    phase_ = Phase::kHandling;
    on_message_(shared_from_this(), web_socket_->is_text());
  }

  void respond_with_message(const HttpResponse& response) {
    out_ = response.body;
    asio::post(listener_.io, [self = shared_from_this(), goes_on = response.status == 200] {
      self->enter(Phase::kSending, self->options().client_timeout);
      self->web_socket_->write_text(self->out_, self->then(goes_on ? &Connection::await_message
                                                                   : &Connection::refuse_messages));
    });
  }

  void refuse_messages(std::size_t /*bytes*/) { close_web_socket(WebSocket::CloseCode::kRefused); }

  void close_web_socket(WebSocket::CloseCode code) {
    enter(Phase::kLingering, kLinger);
    web_socket_->close(code, then(&Connection::close));
  }

  void close(std::size_t /*bytes*/ = 0) {
    if (std::exchange(phase_, Phase::kClosed) == Phase::kClosed) return;
    on_message_ = nullptr;
    channel_->close();
    listener_.forget(shared_from_this(), is_admitted_);
  }

  Listener& listener_;
  std::unique_ptr<Channel> channel_;
  MessageReader<true> reader_;
  std::optional<WebSocket> web_socket_;
  MessageHandler on_message_;
  std::string out_;
  Clock::time_point deadline_;
  Phase phase_ = Phase::kIdle;
  bool is_reading_ = false;
  const bool is_admitted_;
};

HttpServer::Listener::Listener(const HttpServerOptions& own_options, std::uint16_t wanted_port,
                               HttpHandler& own_handler)
    : options(own_options), handler(own_handler) {
  if (!options.certificate_file.empty())
    make_channel_ = tls_server_channels(options.certificate_file, options.key_file);
  try {
    const asio::ip::tcp::endpoint place(asio::ip::make_address(options.host), wanted_port);
    acceptor_.open(place.protocol());
    acceptor_.set_option(asio::socket_base::reuse_address(true));
    acceptor_.bind(place);
    acceptor_.listen();
    port = acceptor_.local_endpoint().port();
  } catch (const boost::system::system_error& error) {
    throw Error(ErrorCode::kIo,
                fmt::format("cannot listen for HTTP on {}: {}",
                            host_and_port(options.host, wanted_port), error.code().message()));
  }
  accept();
  thread_ = std::thread([this] { io.run(); });
}

void HttpServer::Listener::accept() {
  is_accepting_ = true;
  acceptor_.async_accept([this](const Failure& failure, Socket socket) {
    is_accepting_ = false;
    if (is_stopping) return;
    sweep_soon();
    if (failure) return;  // Out of file descriptors, most likely. The sweep tries again.
    admit(std::move(socket));
    accept();
  });
}

void HttpServer::Listener::admit(Socket socket) {
  const bool has_room = admitted_ < options.max_connections;
  if (!has_room && std::ssize(connections_) - admitted_ >= kMaxTurnedAway) return;
  Failure ignored;
  socket.set_option(asio::ip::tcp::no_delay(true), ignored);
  const auto connection =
      std::make_shared<Connection>(*this, make_channel_(std::move(socket)), has_room);
  connections_.insert(connection);
  admitted_ += has_room ? 1 : 0;
  handler.count_connections(+1);
  connection->start();
}

void HttpServer::Listener::forget(const std::shared_ptr<Connection>& connection,
                                  bool was_admitted) {
  connections_.erase(connection);
  admitted_ -= was_admitted ? 1 : 0;
  handler.count_connections(-1);
}

// The timer also keeps the thread running while a connection waits for its response.
void HttpServer::Listener::sweep_soon() {
  if (std::exchange(is_sweeping_, true)) return;
  sweep_timer_.expires_after(kSweepPeriod);
  sweep_timer_.async_wait([this](const Failure& /*never*/) {
    is_sweeping_ = false;
    const Clock::time_point now = Clock::now();
    for (const auto& connection : all()) connection->check_deadline(now);
    if (!is_accepting_ && !is_stopping) accept();
    if (!connections_.empty()) sweep_soon();
  });
}

void HttpServer::Listener::begin_stop() {
  is_stopping = true;
  Failure ignored;
  acceptor_.close(ignored);
  for (const auto& connection : all()) connection->close_if_idle();
}

HttpServer::HttpServer(const HttpServerOptions& options, std::uint16_t port, HttpHandler& handler)
    : listener_(std::make_unique<Listener>(options, port, handler)) {}

HttpServer::~HttpServer() { stop(); }

std::uint16_t HttpServer::port() const noexcept { return listener_->port; }

void HttpServer::begin_stop() {
  asio::post(listener_->io, [listener = listener_.get()] { listener->begin_stop(); });
}

void HttpServer::stop() {
  begin_stop();
  listener_->join();
}

}  // namespace rondel::net
