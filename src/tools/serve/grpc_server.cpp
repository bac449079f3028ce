// It is on gRPC's completion queue, whose calls are plain bytes: the callback interface of gRPC
// 1.51 sleeps for 100 ms whenever it has been idle for a second.
#include "tools/serve/grpc_server.h"

#include <grpcpp/alarm.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <deque>
#include <fstream>
#include <iterator>
#include <unordered_set>

#include "net/url.h"
#include "tools/serve/grpc_messages.h"

namespace rondel::serve {
namespace {

constexpr std::string_view kServicePath = "/inference.GRPCInferenceService/";
// A stream is not read while this many of its requests have not had their replies taken.
constexpr std::size_t kMaxPendingOnStream = 256;
constexpr std::chrono::milliseconds kCallSweepPeriod{100};

// A tag on the queue, which is run and deleted when its operation ends.
using Event = std::function<void(bool succeeded)>;

grpc::StatusCode grpc_code_of(Status status) {
  switch (status) {
    case Status::kBadRequest:
      return grpc::INVALID_ARGUMENT;
    case Status::kUnauthenticated:
      return grpc::UNAUTHENTICATED;
    case Status::kForbidden:
      return grpc::PERMISSION_DENIED;
    case Status::kNotFound:
      return grpc::NOT_FOUND;
    case Status::kConflict:
      return grpc::ABORTED;
    case Status::kTooLarge:
      return grpc::RESOURCE_EXHAUSTED;
    case Status::kUnsupported:
      return grpc::UNIMPLEMENTED;
    case Status::kUnavailable:
      return grpc::UNAVAILABLE;
    case Status::kTimedOut:
      return grpc::DEADLINE_EXCEEDED;
    default:
      return grpc::INTERNAL;
  }
}

std::shared_ptr<grpc::ServerCredentials> credentials_for(const net::HttpServerOptions& options) {
  if (options.certificate_file.empty()) return grpc::InsecureServerCredentials();
  const auto contents = [](const std::string& path) {
    std::ifstream file(path);
    return std::string(std::istreambuf_iterator<char>(file), {});
  };
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs.push_back(
      {contents(options.key_file), contents(options.certificate_file)});
  return grpc::SslServerCredentials(tls);
}

int milliseconds_of(Seconds time) { return static_cast<int>(time.count() * 1e3); }

}  // namespace

class GrpcServer::Listener {
 public:
  Listener(Service& own_service, std::uint16_t wanted_port);
  ~Listener();

  // Runs it on the queue's thread, from any other.
  void post(std::function<void()> work);
  void forget(const std::shared_ptr<Call>& call);

  Service& service;
  int port = 0;

 private:
  void await_call();
  void work();
  [[nodiscard]] std::vector<std::shared_ptr<Call>> all() const {
    return {calls_.begin(), calls_.end()};
  }

  grpc::AsyncGenericService generic_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;

  std::mutex mutex_;
  std::vector<std::function<void()>> posted_;
  std::unique_ptr<grpc::Alarm> alarm_;  // Set while anything is posted.

  // The rest is the thread's alone.
  std::unordered_set<std::shared_ptr<Call>> calls_;
  bool is_stopping_ = false;
  bool is_awaiting_ = false;
  bool has_stopped_ = false;
  std::thread thread_;
};

// A unary call is a stream of one request. Replies go out in the order of their requests. All runs
// on the queue's thread, except where it says otherwise.
class GrpcServer::Call : public std::enable_shared_from_this<Call> {
 public:
  explicit Call(Listener& listener) : listener_(listener), service_(listener.service) {}

  void start(bool has_room) {
    since_ = Clock::now();
    method_ = context.method();
    if (method_.starts_with(kServicePath)) method_.remove_prefix(kServicePath.size());
    is_stream_ = method_ == "ModelStreamInfer";
    errors_end_it_ = !is_stream_ || metadata("triton_grpc_error") == "true";
    try {
      if (!has_room) {
        throw Refusal(Status::kUnavailable,
                      "the server has its limit of {} calls (--max-connections)",
                      service_.options.listening.max_connections);
      }
      if (method_ != "ServerLive" && method_ != "ServerReady" && method_ != kHealthCheckMethod)
        service_.authenticate(metadata("authorization"));
    } catch (const Refusal& refusal) {
      end_with(reply_for(refusal, "").status);
    }
    advance();
  }

  // A stream may be silent for as long as it likes.
  void check_deadline(Clock::time_point now) {
    const bool waits = is_writing_ || (is_reading_ && !is_stream_);
    if (waits && now - since_ > service_.options.listening.client_timeout) context.TryCancel();
  }

  void drain() {
    if (is_stream_) end_with({grpc::UNAVAILABLE, "the server is stopping"});
    advance();
  }

  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter stream{&context};

 private:
  struct Reply {
    std::string message;
    grpc::Status status = grpc::Status::OK;
  };
  using Slot = std::optional<Reply>;

  class GrpcJob final : public Job {
   public:
    GrpcJob(std::shared_ptr<Call> call, Slot& slot) : call_(std::move(call)), slot_(slot) {}

    void answer(const protocol::InferResponse& response) override {
      Reply reply{write_grpc_response(response, call_->is_stream_)};
      deliver(std::move(call_), slot_, std::move(reply));
    }
    void refuse(const Refusal& refusal) override {
      Reply reply = call_->reply_for(refusal, request.id);
      deliver(std::move(call_), slot_, std::move(reply));
    }

   private:
    std::shared_ptr<Call> call_;
    Slot& slot_;
  };

  // From any thread, which gives up its hold so that the call never outlives the server.
  static void deliver(std::shared_ptr<Call> call, Slot& slot, Reply reply) {
    Listener& listener = call->listener_;
    listener.post([call = std::move(call), &slot, reply = std::move(reply)]() mutable {
      slot = std::move(reply);
      call->advance();
    });
  }

  // From any thread.
  [[nodiscard]] Reply reply_for(const Refusal& refusal, std::string_view id) const {
    ++service_.refusals[static_cast<int>(refusal.status())];
    return {write_stream_error(id, refusal.what()),
            {grpc_code_of(refusal.status()), refusal.what()}};
  }

  [[nodiscard]] std::string_view metadata(const char* key) const {
    const auto found = context.client_metadata().find(key);
    if (found == context.client_metadata().end()) return {};
    return {found->second.data(), found->second.size()};
  }

  Event* then(void (Call::*step)(bool)) {
    return new Event([self = shared_from_this(), step](bool succeeded) {
      (*self.*step)(succeeded);
      self->advance();
    });
  }

  // No more is read. The call ends with this once the replies that are due have gone.
  void end_with(const grpc::Status& status) {
    if (!ending_) ending_ = status;
  }

  void advance() {
    while (!is_writing_ && !is_decoding_ && !slots_.empty() && slots_.front()) {
      const Reply reply = std::move(*slots_.front());
      slots_.pop_front();
      if (is_mute_) continue;
      if (!reply.status.ok() && errors_end_it_) {
        ending_ = reply.status;
        is_mute_ = true;
      } else {
        write(reply.message);
      }
    }
    if (!ending_) {
      if (!is_reading_ && !is_decoding_ && slots_.size() < kMaxPendingOnStream) {
        is_reading_ = true;
        stream.Read(&incoming_, then(&Call::take));
      }
    } else if (slots_.empty() && !is_writing_ && !is_decoding_ &&
               !std::exchange(is_finishing_, true)) {
      begin_write();
      stream.Finish(*ending_, then(&Call::leave));
    }
  }

  void begin_write() {
    is_writing_ = true;
    since_ = Clock::now();
  }

  void write(const std::string& message) {
    const grpc::Slice slice(message);
    const grpc::ByteBuffer buffer(&slice, 1);
    begin_write();
    if (is_stream_) return stream.Write(buffer, then(&Call::wrote));
    is_finishing_ = true;
    stream.WriteAndFinish(buffer, {}, grpc::Status::OK, then(&Call::leave));
  }

  void wrote(bool succeeded) {
    is_writing_ = false;
    if (succeeded) return;
    is_mute_ = true;
    end_with(grpc::Status::CANCELLED);
  }

  void leave(bool /*succeeded*/) { listener_.forget(shared_from_this()); }

  void take(bool succeeded) {
    is_reading_ = false;
    if (ending_) return;
    if (!succeeded && is_stream_) return end_with(grpc::Status::OK);
    grpc::Slice message;
    if (!succeeded || !incoming_.DumpToSingleSlice(&message).ok())
      return end_with({grpc::INVALID_ARGUMENT, "the call has no readable message"});
    incoming_.Clear();
    if (!is_stream_) end_with(grpc::Status::OK);
    Slot& slot = slots_.emplace_back();
    const bool is_slow = method_.starts_with("Repository");
    if (!is_slow && message.size() <= kMaxBytesDecodedInPlace)
      return serve(shared_from_this(), message, slot);
    // The next request is not read meanwhile, or it could overtake this one.
    is_decoding_ = true;
    (is_slow ? service_.loader : service_.decoder)
        .post([self = shared_from_this(), message, &slot]() mutable {
          serve(self, message, slot);
          Listener& listener = self->listener_;
          listener.post([call = std::move(self)] {
            call->is_decoding_ = false;
            call->advance();
          });
        });
  }

  // From any thread.
  static void serve(const std::shared_ptr<Call>& call, const grpc::Slice& slice, Slot& slot) {
    const std::string_view message(reinterpret_cast<const char*>(slice.begin()), slice.size());
    auto job = std::make_unique<GrpcJob>(call, slot);
    ServedModel* model = nullptr;
    try {
      if (!call->is_stream_ && call->method_ != "ModelInfer")
        return deliver(call, slot, {answer_grpc_call(call->service_, call->method_, message)});
      ModelName wanted = read_grpc_request(message, job->request);
      model = &call->service_.repository.find(wanted.name);
      job->wanted_version = std::move(wanted.version);
    } catch (const std::exception& error) {
      return job->refuse(protocol::refusal_for(error));
    }
    model->submit(std::move(job));
  }

  Listener& listener_;
  Service& service_;
  std::string_view method_;
  bool is_stream_ = false;
  bool errors_end_it_ = true;

  grpc::ByteBuffer incoming_;
  std::deque<Slot> slots_;  // One for each request whose reply has not gone.
  std::optional<grpc::Status> ending_;
  Clock::time_point since_;  // When the call, or its latest write, began.
  bool is_reading_ = false;
  bool is_decoding_ = false;
  bool is_writing_ = false;
  bool is_finishing_ = false;
  bool is_mute_ = false;  // Further replies are dropped.
};

GrpcServer::Listener::Listener(Service& own_service, std::uint16_t wanted_port)
    : service(own_service) {
  const net::HttpServerOptions& options = service.options.listening;
  const std::string address = net::host_and_port(options.host, wanted_port);
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, credentials_for(options), &port);
  builder.SetMaxReceiveMessageSize(static_cast<int>(options.max_body_bytes));
  // Or a second server on the port would silently take half of the connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
                             milliseconds_of(options.client_timeout));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS,
                             milliseconds_of(options.idle_timeout));
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, milliseconds_of(options.idle_timeout));
  builder.RegisterAsyncGenericService(&generic_);
  queue_ = builder.AddCompletionQueue();
  server_ = builder.BuildAndStart();
  if (!server_) throw Error(ErrorCode::kIo, "cannot listen for gRPC on " + address);
  await_call();
  thread_ = std::thread([this] { work(); });
}

GrpcServer::Listener::~Listener() {
  post([this] {
    is_stopping_ = true;
    for (const auto& call : all()) call->drain();
  });
  server_->Shutdown();
  post([this] { has_stopped_ = true; });
  thread_.join();
}

void GrpcServer::Listener::await_call() {
  const auto call = std::make_shared<Call>(*this);
  is_awaiting_ = true;
  generic_.RequestCall(
      &call->context, &call->stream, queue_.get(), queue_.get(),
      new Event([this, call](bool succeeded) {
        is_awaiting_ = false;
        if (!succeeded) return;
        await_call();
        calls_.insert(call);
        call->start(++service.grpc_calls <= service.options.listening.max_connections);
        if (is_stopping_) call->drain();
      }));
}

void GrpcServer::Listener::forget(const std::shared_ptr<Call>& call) {
  calls_.erase(call);
  --service.grpc_calls;
}

void GrpcServer::Listener::post(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  posted_.push_back(std::move(work));
  if (alarm_) return;
  alarm_ = std::make_unique<grpc::Alarm>();
  alarm_->Set(queue_.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), new Event([this](bool /*rang*/) {
                std::unique_lock own(mutex_);
                const auto all_work = std::exchange(posted_, {});
                alarm_.reset();
                own.unlock();
                for (const auto& one : all_work) one();
              }));
}

void GrpcServer::Listener::work() {
  void* tag = nullptr;
  bool succeeded = false;
  const auto run_event = [&] {
    // The queue already orders this after post(), but inside gRPC, where ThreadSanitizer cannot
    // see.
    { const std::lock_guard lock(mutex_); }
    (*std::unique_ptr<Event>(static_cast<Event*>(tag)))(succeeded);
  };
  Clock::time_point next_sweep;
  while (!has_stopped_ || is_awaiting_ || !calls_.empty()) {
    const auto patience = calls_.empty() ? std::chrono::hours(1) : kCallSweepPeriod;
    if (queue_->AsyncNext(&tag, &succeeded, std::chrono::system_clock::now() + patience) ==
        grpc::CompletionQueue::GOT_EVENT) {
      run_event();
    }
    if (const Clock::time_point now = Clock::now(); now >= next_sweep) {
      for (const auto& call : calls_) call->check_deadline(now);
      next_sweep = now + kCallSweepPeriod;
    }
  }
  queue_->Shutdown();
  while (queue_->Next(&tag, &succeeded)) run_event();
}

GrpcServer::GrpcServer(Service& service, std::uint16_t port)
    : listener_(std::make_unique<Listener>(service, port)) {}

GrpcServer::~GrpcServer() = default;

std::uint16_t GrpcServer::port() const noexcept { return listener_->port; }

}  // namespace rondel::serve
