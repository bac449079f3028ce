#include "rondel/remote.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>

#include "net/http_client.h"
#include "protocol/http_body.h"
#include "protocol/refusal.h"
#include "remote/boundary.h"
#include "remote/rows.h"
#include "rondel/error.h"
#include "rondel/run_options.h"

namespace rondel {
namespace remote {
namespace {

// A value in JSON takes at most this many times its own bytes, even one to a line.
constexpr std::uint64_t kJsonGrowth = 32;
constexpr std::uint64_t kReplyAllowanceBytes = 1 << 20;
// Tells the planner that a call is worth overlapping.
constexpr double kRoundTripNs = 200'000;

struct Replicas {
  explicit Replicas(const RemoteOptions& own) : options(own) {
    for (const std::string& url : options.replicas)
      clients.emplace_back(net::parse_url(url), options.authority_file);
  }

  const RemoteOptions options;
  std::deque<net::HttpClient> clients;
  std::atomic<std::size_t> turn = 0;
};

// One step of the operator. It ends when its last request has, since each writes to the outputs.
class Step {
 public:
  Step(std::vector<Tensor> own_outputs, Completion done)
      : outputs(std::move(own_outputs)), done_(std::move(done)) {}
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  ~Step() { done_(error_); }

  void fail(const std::exception_ptr& error) {
    const std::lock_guard lock(mutex_);
    if (!error_) error_ = error;
  }

  std::vector<Tensor> outputs;

 private:
  Completion done_;
  std::mutex mutex_;
  std::exception_ptr error_;
};

void take_reply(const net::HttpReply& reply, const Boundary& boundary, const Rows& rows,
                std::vector<Tensor>& outputs) {
  if (reply.status != 200) {
    throw Error(ErrorCode::kOperatorFailed,
                fmt::format("status {}: {}", reply.status, protocol::read_error(reply.body)));
  }
  const NamedTensors answer =
      protocol::read_response(reply.body, reply.header(protocol::kJsonLengthHeader));
  for (const Crossing& output : boundary.outputs) {
    TensorType expected = output.type;
    if (output.axis) expected.shape[*output.axis] = std::ssize(rows);
    const auto found = answer.find(output.name);
    if (found == answer.end() || type_of(found->second) != expected) {
      throw Error(ErrorCode::kOperatorFailed,
                  fmt::format("expected the output {} to be {}, got {}",
                              protocol::cite(output.name), to_string(expected),
                              found == answer.end() ? "none" : to_string(type_of(found->second))));
    }
    Tensor& whole = outputs[output.operand];
    if (output.axis) {
      scatter_rows(found->second, *output.axis, rows, whole);
    } else {
      std::ranges::copy(found->second.bytes(), whole.mutable_bytes().begin());
    }
  }
}

protocol::Body request_for(const Boundary& boundary, const std::vector<Tensor>& operands,
                           const Rows& rows) {
  std::deque<Tensor> tensors;
  std::vector<protocol::Outgoing> inputs;
  for (const Crossing& input : boundary.inputs) {
    const Tensor& whole = operands[input.operand];
    tensors.push_back(input.axis ? gather_rows(whole, *input.axis, rows) : whole);
    inputs.push_back({input.name, &tensors.back()});
  }
  std::vector<std::string> outputs;
  for (const Crossing& output : boundary.outputs) outputs.push_back(output.name);
  return protocol::write_request(inputs, outputs);
}

// The run keeps `replicas` and `boundary` alive until the step ends.
void send(Replicas& replicas, std::size_t replica, const Boundary& boundary,
          const std::vector<Tensor>& operands, const Rows& rows,
          const std::shared_ptr<Step>& step) {
  const RemoteOptions& options = replicas.options;
  protocol::Body body = request_for(boundary, operands, rows);
  std::string headers = "Content-Type: application/octet-stream\r\n" + body.header_line();
  if (!options.token.empty()) headers += fmt::format("Authorization: Bearer {}\r\n", options.token);
  std::uint64_t max_reply_bytes = kReplyAllowanceBytes;
  for (const Crossing& output : boundary.outputs)
    max_reply_bytes += kJsonGrowth * output.type.bytes();

  const auto done = [&options, &boundary, replica, rows, step](const std::exception_ptr& error,
                                                               const net::HttpReply& reply) {
    try {
      if (error) std::rethrow_exception(error);
      take_reply(reply, boundary, rows, step->outputs);
    } catch (const std::exception& cause) {
      const auto* own = dynamic_cast<const Error*>(&cause);
      step->fail(std::make_exception_ptr(
          Error(own != nullptr ? own->code() : ErrorCode::kOperatorFailed,
                fmt::format("model {} at {}: {}", protocol::cite(options.model),
                            options.replicas[replica], cause.what()))));
    }
  };
  replicas.clients[replica].post(
      {fmt::format("/v2/models/{}/infer", net::percent_encoded(options.model)), std::move(headers),
       std::move(body.bytes), deadline_in(options.timeout.count()), max_reply_bytes, done});
}

void start_step(Replicas& replicas, const Boundary& boundary, const Operands& io, Completion done) {
  const std::vector<Tensor> operands = io.inputs();
  const auto step = std::make_shared<Step>(io.outputs(), std::move(done));
  const std::size_t count = replicas.clients.size();
  try {
    if (!boundary.key_operand && !boundary.constant_key)
      return send(replicas, replicas.turn++ % count, boundary, operands, {}, step);
    const std::vector<Rows> shares = rows_by_replica(
        boundary.key_operand ? operands[*boundary.key_operand] : *boundary.constant_key, count);
    for (std::size_t replica = 0; replica < count; ++replica) {
      if (!shares[replica].empty())
        send(replicas, replica, boundary, operands, shares[replica], step);
    }
  } catch (...) {
    step->fail(std::current_exception());
  }
}

class RemoteBackend final : public Backend {
 public:
  explicit RemoteBackend(const RemoteOptions& options)
      : replicas_(std::make_shared<Replicas>(options)) {}

  [[nodiscard]] bool supports(const NodeInfo& /*node*/) const override { return true; }

  [[nodiscard]] CustomKernel convert(const Model& part) const override {
    return {.start = [replicas = replicas_, boundary = Boundary(part, replicas_->options)](
                         const Operands& io,
                         Completion done) { start_step(*replicas, boundary, io, std::move(done)); },
            .cost_ns = kRoundTripNs};
  }

 private:
  std::shared_ptr<Replicas> replicas_;
};

}  // namespace
}  // namespace remote

std::shared_ptr<const Backend> remote_backend(const RemoteOptions& options) {
  const auto require = [](bool holds, const char* what) {
    if (!holds)
      throw Error(ErrorCode::kInvalidArgument, fmt::format("a remote back end needs {}", what));
  };
  require(!options.replicas.empty(), "a replica");
  require(!options.model.empty(), "the name of the served model");
  require(options.timeout.count() > 0, "a timeout above 0");
  require(std::ranges::all_of(options.token, [](char c) { return c > ' ' && c <= '~'; }),
          "a token of printable ASCII without spaces");
  return std::make_shared<remote::RemoteBackend>(options);
}

}  // namespace rondel
