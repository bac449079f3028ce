// An HTTP/1.1 server on a thread of its own. This header shows nothing of Asio or Beast.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace rondel::net {

struct HttpResponse {
  int status = 200;
  std::string body{};
  std::string_view content_type = "application/json";
  std::string more_headers{};  // Whole lines, each with its CRLF.
};

// One request, or one message of a WebSocket. Any thread may read it until respond(), which must be
// called once.
class Exchange {
 public:
  // Called on the server's thread with each message, as the exchange's body.
  using MessageHandler = std::function<void(const std::shared_ptr<Exchange>&, bool is_text)>;

  virtual ~Exchange() = default;

  [[nodiscard]] virtual std::string_view method() const = 0;
  [[nodiscard]] virtual std::string_view target() const = 0;
  // Empty if there is none.
  [[nodiscard]] virtual std::string_view header(std::string_view name) const = 0;
  [[nodiscard]] virtual std::string_view body() const = 0;
  // Frees the headers and the body. Under load, the next request then finds that memory in the
  // cache.
  virtual void drop_content() = 0;
  // On a WebSocket it sends the body as a text message, and any status but 200 then closes it.
  virtual void respond(const HttpResponse& response) = 0;

  [[nodiscard]] virtual bool asks_for_web_socket() const = 0;
  // Takes the place of respond(), on the server's thread. The next message is read once the one
  // before it has been answered, and the handler is destroyed when the socket closes.
  virtual void open_web_socket(MessageHandler on_message) = 0;
};

// Called on the server's thread, so nothing here may wait or throw.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // Sees the header alone. A response refuses the request without its body being kept.
  [[nodiscard]] virtual std::optional<HttpResponse> screen(const Exchange& exchange) = 0;
  virtual void handle(const std::shared_ptr<Exchange>& exchange) = 0;
  // Words a refusal of the server's own.
  [[nodiscard]] virtual HttpResponse refusal(int status, std::string_view cause) = 0;
  // By +1 or -1.
  virtual void count_connections(int change) = 0;
};

struct HttpServerOptions {
  std::string host = "127.0.0.1";
  std::string certificate_file{};  // With a key, it turns TLS on.
  std::string key_file{};
  std::int64_t max_body_bytes = std::int64_t{64} << 20;
  std::int64_t max_connections = 4096;
  // For a request to arrive, and again for its response to be taken.
  std::chrono::duration<double> client_timeout{30};
  // Between a connection's requests.
  std::chrono::duration<double> idle_timeout{300};
};

class HttpServer {
 public:
  // Port 0 takes a free one. Throws Error if it cannot listen. The handler must outlive the server,
  // and the server every Exchange.
  HttpServer(const HttpServerOptions& options, std::uint16_t port, HttpHandler& handler);
  ~HttpServer();

  [[nodiscard]] std::uint16_t port() const noexcept;
  // Stops listening, and closes each connection once it has no request in progress.
  void begin_stop();
  // Does that, and waits for the last.
  void stop();

 private:
  class Listener;
  class Connection;
  std::unique_ptr<Listener> listener_;
};

}  // namespace rondel::net
