#include "tools/serve/socket_session.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "protocol/http_body.h"

namespace rondel::serve {
namespace {

// The id is for the log and for a control input. It names nothing that a client can reach.
std::string next_socket_id() {
  static std::atomic<std::uint32_t> count = 0;
  return std::to_string(++count);
}

Shape shape_from_text(std::string_view text) {
  Shape shape;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(',', start), text.size());
    const auto extent = net::whole_number<std::int64_t>(text.substr(start, end - start));
    if (!extent)
      throw Refusal(Status::kBadRequest, "expected a shape such as 1,-1, got {}", cite(text));
    shape.push_back(*extent);
    start = end + 1;
  }
  return shape;
}

}  // namespace

SocketSession::SocketSession(ServedModel& model, std::string_view version, const net::Query& query)
    : model_(model), version_(model.version(version)), id_(next_socket_id()) {
  (void)version_->start();
  for (const auto& [name, value] : query) {
    if (const TensorDescription* input = version_->signature().input_named(name)) {
      protocol::add_tensor(
          constants_, name,
          protocol::tensor_from_text(name, input->dtype, Shape(input->shape.size(), 1), value));
    } else if (name == "shape") {
      frame_shape_ = shape_from_text(value);
    } else if (name != "access_token") {
      throw Refusal(Status::kBadRequest,
                    "expected shape, access_token or an input's name in the query, got {}",
                    cite(name));
    }
  }
  model_.count_sockets(+1);
}

void SocketSession::fill(Job& job, std::string_view message, bool is_text) {
  protocol::InferRequest& request = job.request;
  if (is_text) request = protocol::read_request(message, "");
  request.inputs.insert(constants_.begin(), constants_.end());
  if (!is_text) version_->signature().add_raw_input(request, message, frame_shape_);
  // The answer is a text message, which has no room for binary tensors.
  request.binary_by_default = false;
  for (protocol::WantedOutput& output : request.outputs) output.is_binary = false;
  request.sequence = id_;
  request.starts = !std::exchange(has_started_, true);
  job.version = version_;
  job.socket_sequence = sequence_;
}

void check_origin(const net::Exchange& exchange, const Options& options) {
  const std::string_view origin = exchange.header("Origin");
  const std::string_view host = exchange.header("Host");
  const auto is_allowed = [&](std::string_view allowed) {
    return allowed == "*" || allowed == origin;
  };
  if (origin.empty() || std::ranges::any_of(options.allowed_origins, is_allowed) ||
      origin == fmt::format("http://{}", host) || origin == fmt::format("https://{}", host)) {
    return;
  }
  throw Refusal(Status::kForbidden, "pages from {} may not open a WebSocket here (--allow-origin)",
                cite(origin));
}

}  // namespace rondel::serve
