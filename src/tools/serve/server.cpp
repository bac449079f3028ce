#include "tools/serve/server.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <cstdio>

#include "net/url.h"
#include "tools/serve/grpc_server.h"
#include "tools/serve/http_api.h"
#include "tools/serve/redis.h"

namespace rondel::serve {
namespace {

constexpr std::uint16_t kUsualHttpPort = 8000;
constexpr std::uint16_t kUsualGrpcPort = 8001;

// Every later thread inherits the mask, so only sigtimedwait() sees these.
sigset_t hold_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  (void)std::signal(SIGPIPE, SIG_IGN);
  return signals;
}

void tune_process() {
  // The usual soft limit of 1,024 files is below --max-connections.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  // On one core, a thread that is woken must not displace the one that woke it, or the I/O thread
  // and the model's would change places for every request, and no batch would form.
  if (cpu_set_t cores; sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) == 1) {
    const sched_param priority{};
    sched_setscheduler(0, SCHED_BATCH, &priority);
  }
}

// A port that was not asked for may be in use, as long as the other protocol's was asked for.
template <class Start>
void listen_on(std::optional<std::uint16_t> port, std::uint16_t usual, bool other_is_given,
               const Start& start) {
  try {
    start(port.value_or(usual));
  } catch (const Error& error) {
    if (port || !other_is_given) throw;
    log(LogLevel::kWarning, fmt::format("{}; going on without it", error.what()));
  }
}

// Until a signal says to stop, it has the loader read the models again on SIGHUP, and look for
// drained versions a few times a second.
void await_stop(Service& service, const sigset_t& signals) {
  constexpr timespec kDrainCheckPeriod{0, 250'000'000};
  const auto is_checking = std::make_shared<std::atomic<bool>>(false);
  for (int signal = 0; signal != SIGTERM && signal != SIGINT;) {
    if (signal == SIGHUP) service.loader.post([&service] { service.repository.refresh(); });
    if (!is_checking->exchange(true)) {
      service.loader.post([&service, is_checking] {
        service.repository.release_drained_versions();
        *is_checking = false;
      });
    }
    signal = sigtimedwait(&signals, nullptr, &kDrainCheckPeriod);
  }
}

void serve_until_stopped(const Options& options, const sigset_t& signals) {
  if (!options.state_store.empty()) Redis(options).check_settings();

  // The HTTP server outlives the service, whose threads may hold the last of its exchanges.
  std::optional<HttpApi> api;
  std::optional<net::HttpServer> http;
  Service service(options);
  std::optional<GrpcServer> grpc;
  const auto stop = [&] {
    service.is_ready = false;
    if (http) http->begin_stop();
    grpc.reset();
    if (http) http->stop();
  };
  try {
    api.emplace(service);
    listen_on(options.http_port, kUsualHttpPort, options.grpc_port.has_value(),
              [&](std::uint16_t port) { http.emplace(options.listening, port, *api); });
    listen_on(options.grpc_port, kUsualGrpcPort, options.http_port.has_value(),
              [&](std::uint16_t port) { grpc.emplace(service, port); });
  } catch (...) {
    stop();
    throw;
  }

  const std::string& host = options.listening.host;
  if (http) std::printf("HTTP on %s\n", net::host_and_port(host, http->port()).c_str());
  if (grpc) std::printf("gRPC on %s\n", net::host_and_port(host, grpc->port()).c_str());
  (void)std::fflush(stdout);

  await_stop(service, signals);
  log(LogLevel::kInfo, "stopping");
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);  // A second signal does not wait.
  stop();
}

}  // namespace

bool run_server(const Options& options) {
  const sigset_t signals = hold_signals();
  tune_process();
  const LogWriter log_writer(options.log);
  try {
    serve_until_stopped(options, signals);
    return true;
  } catch (const std::exception& error) {
    log(LogLevel::kError, error.what());
    return false;
  }
}

}  // namespace rondel::serve
