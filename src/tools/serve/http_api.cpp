#include "tools/serve/http_api.h"

#include <zlib.h>

#include <array>

#include "protocol/http_body.h"
#include "rondel/gpu_fault.h"
#include "tools/serve/reports.h"
#include "tools/serve/socket_session.h"

namespace rondel::serve {
namespace {

class HttpJob final : public Job {
 public:
  HttpJob(HttpApi& api, HttpApi::ExchangePtr exchange)
      : api_(api), exchange_(std::move(exchange)) {}

  void answer(const protocol::InferResponse& response) override {
    protocol::Body body = protocol::write_response(response);
    const char* type = body.json_length.empty() ? "application/json" : "application/octet-stream";
    exchange_->respond({200, std::move(body.bytes), type, body.header_line()});
  }
  void refuse(const Refusal& refusal) override { exchange_->respond(api_.refusal_for(refusal)); }

 private:
  HttpApi& api_;
  HttpApi::ExchangePtr exchange_;
};

std::string inflated(std::string_view body, std::string_view encoding, std::int64_t max_bytes) {
  if (encoding != "gzip" && encoding != "deflate") {
    throw Refusal(Status::kWrongEncoding, "expected a Content-Encoding of gzip or deflate, got {}",
                  cite(encoding));
  }
  constexpr int kEitherHeader = MAX_WBITS + 32;
  z_stream stream{};
  if (inflateInit2(&stream, kEitherHeader) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(body.data()));
  stream.avail_in = body.size();
  std::string plain;
  for (int result = Z_OK; result != Z_STREAM_END;) {
    std::array<char, 16 << 10> piece;
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    result = inflate(&stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END)
      throw Refusal(Status::kBadRequest, "the body is not whole {} data", encoding);
    plain.append(piece.data(), piece.size() - stream.avail_out);
    if (std::ssize(plain) > max_bytes) {
      throw Refusal(Status::kTooLarge,
                    "the body inflates to over the limit of {} bytes (--max-body-bytes)",
                    max_bytes);
    }
  }
  return plain;
}

std::string_view encoding_of(const net::Exchange& exchange) {
  const std::string_view encoding = exchange.header("Content-Encoding");
  return encoding == "identity" ? "" : encoding;
}

// A browser cannot set a header on a WebSocket's request, so there the token may be in the query.
std::string authorization_of(const net::Exchange& exchange) {
  if (exchange.asks_for_web_socket()) {
    for (const auto& [name, value] : net::query_of(exchange.target())) {
      if (name == "access_token") return "Bearer " + value;
    }
  }
  return std::string(exchange.header("Authorization"));
}

}  // namespace

net::HttpResponse HttpApi::refusal(int status, std::string_view cause) {
  ++service_.refusals[status];
  return {.status = status,
          .body = protocol::write_error(cause),
          .more_headers = status == 401 ? "WWW-Authenticate: Bearer\r\n" : ""};
}

net::HttpResponse HttpApi::refusal_for(const std::exception& error) {
  const Refusal worded = protocol::refusal_for(error);
  return refusal(static_cast<int>(worded.status()), worded.what());
}

std::optional<net::HttpResponse> HttpApi::screen(const net::Exchange& exchange) {
  // An orchestrator's probes carry no token, and no body.
  if (service_.options.token.empty() ||
      (exchange.target().starts_with("/v2/health/") &&
       exchange.header("Transfer-Encoding").empty() &&
       exchange.header("Content-Length").find_first_not_of('0') == std::string_view::npos)) {
    return std::nullopt;
  }
  try {
    service_.authenticate(authorization_of(exchange));
    return std::nullopt;
  } catch (const std::exception& error) {
    return refusal_for(error);
  }
}

void HttpApi::handle(const ExchangePtr& exchange) {
  try {
    const HttpRoute route = find_route(exchange->target());
    const std::string_view method = exchange->method();
    if (route.is_post ? method != "POST" : method != "GET" && method != "HEAD") {
      const char* allowed = route.is_post ? "POST" : "GET";
      net::HttpResponse response =
          refusal_for(Refusal(Status::kWrongMethod, "expected {}, got {}", allowed, cite(method)));
      response.more_headers = fmt::format("Allow: {}\r\n", allowed);
      return exchange->respond(response);
    }
    if (route.call == HttpRoute::Call::kStream) return open_socket(route, exchange);
    route.is_post ? dispatch(route, exchange) : exchange->respond(report(route));
  } catch (const std::exception& error) {
    exchange->respond(refusal_for(error));
  }
}

void HttpApi::dispatch(const HttpRoute& route, const ExchangePtr& exchange) {
  const bool is_inference = route.call == HttpRoute::Call::kInfer;
  if (is_inference && exchange->body().size() <= kMaxBytesDecodedInPlace &&
      encoding_of(*exchange).empty()) {
    return infer(route, exchange);
  }
  (is_inference ? service_.decoder : service_.loader).post([this, route, exchange, is_inference] {
    try {
      is_inference ? infer(route, exchange) : exchange->respond(manage(route, exchange->body()));
    } catch (const std::exception& error) {
      exchange->respond(refusal_for(error));
    }
  });
}

void HttpApi::infer(const HttpRoute& route, const ExchangePtr& exchange) {
  ServedModel& model = service_.repository.find(route.model);
  auto job = std::make_unique<HttpJob>(*this, exchange);
  job->wanted_version = route.version;
  std::string_view body = exchange->body();
  std::string plain;
  if (const std::string_view encoding = encoding_of(*exchange); !encoding.empty())
    body = plain = inflated(body, encoding, service_.options.listening.max_body_bytes);
  job->request = protocol::read_request(body, exchange->header(protocol::kJsonLengthHeader));
  exchange->drop_content();
  model.submit(std::move(job));
}

void HttpApi::open_socket(const HttpRoute& route, const ExchangePtr& exchange) {
  if (!exchange->asks_for_web_socket())
    throw Refusal(Status::kBadRequest, "expected the opening of a WebSocket");
  check_origin(*exchange, service_.options);
  const auto session = std::make_shared<SocketSession>(
      service_.repository.find(route.model), route.version, net::query_of(exchange->target()));
  exchange->open_web_socket([this, session](const ExchangePtr& message, bool is_text) {
    const auto submit = [this, session, message, is_text] {
      try {
        auto job = std::make_unique<HttpJob>(*this, message);
        session->fill(*job, message->body(), is_text);
        session->model().submit(std::move(job));
      } catch (const std::exception& error) {
        message->respond(refusal_for(error));
      }
    };
    message->body().size() <= kMaxBytesDecodedInPlace ? submit() : service_.decoder.post(submit);
  });
}

net::HttpResponse HttpApi::report(const HttpRoute& route) const {
  using Call = HttpRoute::Call;
  if (route.call == Call::kLive || route.call == Call::kReady || route.call == Call::kModelReady) {
    if (const auto fault = gpu_fault()) throw Refusal(Status::kUnavailable, "{}", *fault);
  }
  switch (route.call) {
    case HttpRoute::Call::kLive:
      return {.body = health_json("live")};
    case HttpRoute::Call::kReady:
      if (!service_.is_ready) throw Refusal(Status::kUnavailable, "the server is stopping");
      return {.body = health_json("ready")};
    case HttpRoute::Call::kServerMetadata:
      return {.body = server_metadata_json()};
    case HttpRoute::Call::kMetrics:
      return {.body = metrics_text(service_), .content_type = "text/plain; version=0.0.4"};
    case HttpRoute::Call::kAllStatistics:
    case HttpRoute::Call::kModelStatistics:
      return {.body =
                  statistics_json(statistics_of(service_.repository, route.model, route.version))};
    default:
      break;
  }
  const ServedModel& model = service_.repository.find(route.model);
  const VersionPtr version = model.version(route.version);
  if (route.call == HttpRoute::Call::kModelReady)
    return {.body = health_json("ready", model.name())};
  return {.body = route.call == HttpRoute::Call::kModelConfig
                      ? model_config_json(model, *version)
                      : model_metadata_json(model, *version)};
}

net::HttpResponse HttpApi::manage(const HttpRoute& route, std::string_view body) {
  const protocol::RepositoryRequest request = protocol::read_repository_request(body);
  Repository& repository = service_.repository;
  if (route.call == HttpRoute::Call::kIndex)
    return {.body = index_json(repository.index(request.only_ready))};
  route.call == HttpRoute::Call::kLoad ? repository.load(route.model, request.has_overrides)
                                       : repository.unload(route.model);
  return {};
}

}  // namespace rondel::serve
