// An asynchronous HTTP/1.1 client. This header shows nothing of Asio or Beast.
#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "net/url.h"

namespace rondel::net {

// Valid during the callback.
struct HttpReply {
  int status = 0;
  std::string_view body{};
  std::function<std::string_view(std::string_view name)> header{};
};

struct HttpPost {
  std::string path;     // After that of the client's URL.
  std::string headers;  // Whole lines, each with its CRLF.
  std::string body;
  std::chrono::steady_clock::time_point deadline;
  std::uint64_t max_reply_bytes = 0;
  // Called once, on the client's thread, with null or an Error. It must not throw.
  std::function<void(const std::exception_ptr&, const HttpReply&)> done;
};

// Keeps connections to one server for reuse. Any thread may post, and so may a forked child.
class HttpClient {
 public:
  // Connects to nothing yet. Throws Error unless the scheme is http or https.
  HttpClient(const Url& server, const std::string& authority_file);
  // No post may be in progress.
  ~HttpClient();

  // It is sent again if a kept connection turns out to be closed, so it must be safe to repeat.
  void post(HttpPost request);

 private:
  struct Peer;
  class Call;
  std::unique_ptr<Peer> peer_;
};

}  // namespace rondel::net
