// A load generator for servers of the Open Inference protocol, which bench/serving.py drives.
//
//   serve_load PORT PATH INPUTS_JSON TENSOR_FILE STREAMS PERIOD_MS WARM_SECONDS SECONDS KIND
//
// Each stream is a sequence on a connection of its own, to 127.0.0.1. Its chunks are due a period
// apart, whatever the server does, and a latency runs from the time due. So a server that falls
// behind is charged for the backlog. With a period of 0 each chunk follows the last answer at once.
// KIND is "sequences", or "stateless" for requests without a sequence id.
// It never sleeps, so give it a core of its own.
#include <arpa/inet.h>
#include <fmt/core.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <fstream>
#include <iterator>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

double now_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void require(bool holds, std::string_view what) {
  if (!holds) throw std::runtime_error(std::string(what));
}

struct Client {
  int socket = -1;
  std::string request;
  std::string received;
  long due = 0;  // Chunks that have become due, and that have been answered.
  long answered = 0;
  double sent_at = 0;

  void send() {
    sent_at = now_seconds();
    require(::send(socket, request.data(), request.size(), MSG_NOSIGNAL) == std::ssize(request),
            "cannot send");
  }

  // True once a whole answer has come.
  bool receive() {
    std::array<char, 4096> bytes;
    const ssize_t count = recv(socket, bytes.data(), bytes.size(), 0);
    require(count > 0, "the server closed a connection");
    received.append(bytes.data(), count);
    const std::size_t body = received.find("\r\n\r\n");
    if (body == std::string::npos) return false;
    const std::size_t length =
        std::min(received.find("\nContent-Length:"), received.find("\ncontent-length:"));
    require(received.starts_with("HTTP/1.1 200") && length < body, received);
    if (received.size() < body + 4 + std::stoul(received.substr(length + 16, 12))) return false;
    received.clear();
    return true;
  }
};

// As tritonclient words it. An id of 0 stands for no sequence.
std::string request_for(const char* path, const char* inputs, const std::string& tensors,
                        std::size_t id, bool starts) {
  const std::string json = fmt::format(
      R"({{"inputs":{},"parameters":{{"sequence_id":{},"sequence_start":{},"sequence_end":false,)"
      R"("binary_data_output":true}}}})",
      inputs, id, starts);
  return fmt::format(
      "POST {} HTTP/1.1\r\nHost: 127.0.0.1\r\nInference-Header-Content-Length: {}\r\n"
      "Content-Length: {}\r\n\r\n{}{}",
      path, json.size(), json.size() + tensors.size(), json, tensors);
}

int connect_to(int port) {
  const int connection = socket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in place{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  require(connect(connection, reinterpret_cast<const sockaddr*>(&place), sizeof place) == 0,
          "cannot connect");
  const int on = 1;
  setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return connection;
}

// The latencies of the chunks that were due in the measured time.
std::vector<double> drive(std::vector<Client>& clients, int poller, double period, double warm,
                          double seconds) {
  const double start = now_seconds();
  const double end = start + warm + seconds;
  const auto streams = std::ssize(clients);
  const auto time_of = [&](long chunk, long stream) {
    return start + period * static_cast<double>(chunk * streams + stream) / streams;
  };
  std::vector<double> latencies;
  latencies.reserve(1 << 24);
  std::array<epoll_event, 16> events{};
  long next = 0;  // Counts the chunks of all streams, in the order in which they are due.
  const auto has_more = [&] { return period > 0 ? time_of(0, next) < end : next < streams; };
  for (long unanswered = 0; has_more() || unanswered > 0;) {
    for (; has_more() && time_of(0, next) <= now_seconds(); ++next, ++unanswered) {
      Client& client = clients[next % streams];
      if (client.due++ == client.answered) client.send();
    }
    const int count = epoll_wait(poller, events.data(), events.size(), 0);
    for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
      Client& client = clients[event.data.u32];
      if (!client.receive()) continue;
      const double now = now_seconds();
      const double due = period > 0 ? time_of(client.answered, event.data.u32) : client.sent_at;
      const double counted_at = period > 0 ? due : now;
      if (counted_at >= start + warm && counted_at < end) latencies.push_back(now - due);
      if (period == 0 && now < end) {
        ++client.due;
      } else {
        --unanswered;
      }
      if (++client.answered < client.due) client.send();
    }
  }
  return latencies;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    require(argc == 10, "see the head of serve_load.cpp for its arguments");
    std::ifstream file(argv[4], std::ios::binary);
    const std::string tensors(std::istreambuf_iterator<char>(file), {});
    const bool is_stateless = std::string_view(argv[9]) == "stateless";
    const int poller = epoll_create1(0);
    std::vector<Client> clients(std::stoul(argv[5]));
    for (std::uint32_t i = 0; i < clients.size(); ++i) {
      Client& client = clients[i];
      client.socket = connect_to(std::stoi(argv[1]));
      const std::size_t id = is_stateless ? 0 : i + 1;
      client.request = request_for(argv[2], argv[3], tensors, id, !is_stateless);
      client.send();
      while (!client.receive()) continue;
      client.request = request_for(argv[2], argv[3], tensors, id, false);
      epoll_event event{EPOLLIN, {.u32 = i}};
      epoll_ctl(poller, EPOLL_CTL_ADD, client.socket, &event);
    }
    const double seconds = std::stod(argv[8]);
    std::vector<double> latencies =
        drive(clients, poller, std::stod(argv[6]) / 1e3, std::stod(argv[7]), seconds);
    require(!latencies.empty(), "nothing was answered");
    std::ranges::sort(latencies);
    const auto ms = [&](double share) {
      return 1e3 * latencies[static_cast<std::size_t>(share * (latencies.size() - 1))];
    };
    fmt::print(R"({{"requests":{},"per_second":{},"p50_ms":{},"p99_ms":{},"max_ms":{}}})"
               "\n",
               latencies.size(), latencies.size() / seconds, ms(0.5), ms(0.99), ms(1));
    return 0;
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "serve_load: %s\n", error.what());
    return 1;
  }
}
