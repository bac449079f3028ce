#pragma once

#include "net/http_server.h"
#include "tools/serve/http_route.h"
#include "tools/serve/service.h"

namespace rondel::serve {

// The protocol's HTTP calls.
class HttpApi final : public net::HttpHandler {
 public:
  using ExchangePtr = std::shared_ptr<net::Exchange>;

  explicit HttpApi(Service& service) : service_(service) {}

  [[nodiscard]] std::optional<net::HttpResponse> screen(const net::Exchange& exchange) override;
  void handle(const ExchangePtr& exchange) override;
  [[nodiscard]] net::HttpResponse refusal(int status, std::string_view cause) override;
  void count_connections(int change) override { service_.http_connections += change; }

  [[nodiscard]] net::HttpResponse refusal_for(const std::exception& error);

 private:
  void dispatch(const HttpRoute& route, const ExchangePtr& exchange);
  void infer(const HttpRoute& route, const ExchangePtr& exchange);
  void open_socket(const HttpRoute& route, const ExchangePtr& exchange);
  [[nodiscard]] net::HttpResponse report(const HttpRoute& route) const;
  [[nodiscard]] net::HttpResponse manage(const HttpRoute& route, std::string_view body);

  Service& service_;
};

}  // namespace rondel::serve
