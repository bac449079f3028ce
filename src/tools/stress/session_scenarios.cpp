#include <fmt/core.h>

#include <future>
#include <mutex>

#include "tools/stress/cases/case.h"
#include "tools/stress/scenarios.h"

namespace rondel::stress {
namespace {

std::vector<Tensor> run_elsewhere(const Session& session, const NamedTensors& feeds) {
  // Shared, since the callback may still be returning when its result is taken.
  const auto outputs = std::make_shared<std::promise<std::vector<Tensor>>>();
  session.run_async(feeds, [outputs](const std::exception_ptr& error, std::vector<Tensor> given) {
    error ? outputs->set_exception(error) : outputs->set_value(std::move(given));
  });
  return outputs->get_future().get();
}

// A session that any caller may replace while the others are inside it.
class SharedSession {
 public:
  explicit SharedSession(Session first) : session_(std::move(first)) {}

  Session get() {
    const std::lock_guard lock(mutex_);
    return session_;
  }
  void replace(Session next) {
    const std::lock_guard lock(mutex_);
    std::swap(session_, next);
  }

 private:
  std::mutex mutex_;
  Session session_;
};

}  // namespace

void stress_schemes(Trial& trial) {
  Rng& rng = trial.rng;
  const auto seed = static_cast<std::uint32_t>(rng.next());
  const bool backward = rng.one_in(2);
  const Case plain = random_net(seed, backward, {.is_large = true});
  const std::vector<Tensor> serial = Session(plain.model, serial_options()).run(plain.feeds);
  for (int round = 0; round < 4; ++round) {
    const Model model =
        round % 2 == 0 ? plain.model : random_net(seed, backward, {true, rng.next()}).model;
    const SessionOptions options = random_options(rng);
    const Session session(model, options);
    for (int run = 0; run < 3; ++run)
      trial.expect_same(session.run(plain.feeds), serial, plain.name + ", " + describe(options));
  }
}

void stress_callers(Trial& trial) {
  struct Served {
    Case c;
    std::vector<Tensor> serial;
    std::unique_ptr<SharedSession> session;
  };
  std::vector<Served> all;
  for (int left = trial.rng.pick(1, 4); left > 0; --left) {
    const auto seed = static_cast<std::uint32_t>(trial.rng.next());
    const Case c = random_net(seed, left % 2 == 0, {.is_large = trial.rng.one_in(4)});
    all.push_back({c, Session(c.model, serial_options()).run(c.feeds),
                   std::make_unique<SharedSession>(Session(c.model, random_options(trial.rng)))});
  }
  trial.on_threads(trial.rng.pick(2, 12), [&](Rng& rng) {
    for (int call = 0; call < 12; ++call) {
      const Served& own = all[rng.next() % all.size()];
      if (rng.one_in(8)) own.session->replace(Session(own.c.model, random_options(rng)));
      const Session session = own.session->get();
      trial.expect_same(
          rng.one_in(4) ? run_elsewhere(session, own.c.feeds) : session.run(own.c.feeds),
          own.serial, own.c.name + ", among other callers");
    }
  });
}

// Each thread has streams of a shared session, at different places in one signal. They are pushed
// alone and together, and are copied, restored into new ones and dropped on the way.
void stress_streams(Trial& trial) {
  const StreamCase c = random_stream_case(static_cast<std::uint32_t>(trial.rng.next()));
  std::vector<NamedTensors> serial;
  Stream reference = Session(c.model, serial_options()).stream({});
  for (const NamedTensors& chunk : c.chunks) serial.push_back(reference.push(chunk));

  const SessionOptions options = random_options(trial.rng);
  const std::string what = "a stream, with " + describe(options);
  SharedSession shared(Session(c.model, options));
  trial.on_threads(trial.rng.pick(1, 5), [&](Rng& rng) {
    const Session session = shared.get();
    if (rng.one_in(3)) shared.replace(Session(c.model, options));
    std::vector<Stream> streams(rng.pick(1, 9), session.stream({}));
    std::vector<std::size_t> places(streams.size(), 0);
    for (int round = 0; round < 10; ++round) {
      std::vector<Stream*> together;
      std::vector<NamedTensors> feeds;
      std::vector<std::size_t> expected;
      for (std::size_t i = 0; i < streams.size(); ++i) {
        if (places[i] == c.chunks.size()) {
          streams[i].reset();
          places[i] = 0;
        } else if (rng.one_in(6)) {
          const std::vector<std::byte> saved = streams[i].snapshot();
          (streams[i] = session.stream({})).restore(saved);
        } else if (rng.one_in(6)) {
          streams[i] = Stream(streams[i]);
        }
        const std::size_t place = places[i]++;
        if (rng.one_in(3)) {
          trial.expect_same(streams[i].push(c.chunks[place]), serial[place], what);
          continue;
        }
        together.push_back(&streams[i]);
        feeds.push_back(c.chunks[place]);
        expected.push_back(place);
      }
      for (std::size_t i = 0; const NamedTensors& outputs : push_streams(together, feeds))
        trial.expect_same(outputs, serial[expected[i++]], what + ", among others");
    }
  });
}

// Threads share a session and a tape, and make sessions with the same weights from that one.
void stress_gradients(Trial& trial) {
  const auto seed = static_cast<std::uint32_t>(trial.rng.next());
  const Case c = random_net(seed, seed % 2 == 0, {.is_large = trial.rng.one_in(2)});
  const GradientOptions way{.checkpoints = trial.rng.one_in(2)};
  const Session reference(c.model, serial_options());
  std::vector<std::string> wrt{"in0"};
  for (const auto& weight : reference.weights()) wrt.push_back(weight.first);
  // The outputs serve as their own gradients.
  const NamedTensors outputs = reference.record(c.feeds, wrt, {}, way).outputs();
  const NamedTensors serial = reference.gradients(c.feeds, outputs, wrt, way);

  const SessionOptions options = random_options(trial.rng);
  const std::string what = fmt::format("the gradients of {}, {}", c.name, describe(options));
  const Session session(c.model, options);
  const Tape shared = session.record(c.feeds, wrt, {}, way);
  trial.on_threads(trial.rng.pick(1, 4), [&](Rng& rng) {
    trial.expect_same(shared.gradients(outputs), serial, what);
    const Session own = rng.one_in(2) ? session : session.with_weights(session.weights());
    trial.expect_same(own.gradients(c.feeds, outputs, wrt, way), serial, what);
  });
}

void stress_user_model(Trial& trial) {
  if (trial.user_model == nullptr) throw Skip("no --model was given");
  const auto& [model, all_feeds, given] = *trial.user_model;
  const NamedTensors& feeds = all_feeds[trial.rng.next() % all_feeds.size()];
  const std::vector<Tensor> serial = Session(model, serial_options(given)).run(feeds);
  const SessionOptions options = random_options(trial.rng, given);
  const Session session(model, options);
  trial.on_threads(trial.rng.pick(1, 4), [&](Rng& /*own*/) {
    for (int run = 0; run < 3; ++run)
      trial.expect_same(session.run(feeds), serial, describe(options));
  });
}

}  // namespace rondel::stress
