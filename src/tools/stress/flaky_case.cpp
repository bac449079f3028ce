#include "tools/stress/flaky_case.h"

#include <algorithm>

#include "tools/stress/elsewhere.h"

namespace rondel::stress {
namespace {

void halve(const Operands& io) {
  std::ranges::transform(io.input<float>(0), io.output<float>(0).begin(),
                         [](float x) { return x / 2; });
}

void run_step(Script& script, const Operands& io) {
  const Mishap mishap = script.next();
  if (mishap == Mishap::kThrowOddly) throw 1;
  if (mishap == Mishap::kCancel) {
    script.source.request_stop();
  } else if (mishap != Mishap::kNone) {
    throw std::runtime_error("as planned");
  }
  halve(io);
}

void start_step(Script& script, const Operands& io, Completion done) {
  const Mishap mishap = script.next();
  if (mishap == Mishap::kThrow) throw std::runtime_error("as planned");
  if (mishap == Mishap::kThrowOddly) throw 1;
  if (mishap == Mishap::kCancel) script.source.request_stop();
  script.at_work.fetch_add(1, std::memory_order_relaxed);  // Relaxed: the run's end must order it.
  const std::chrono::microseconds delay(mishap != Mishap::kNone ? script.lateness_us.load() : 0);
  call_elsewhere(delay, [&script, io, mishap, done = std::move(done)] {
    halve(io);
    script.at_work.fetch_sub(1, std::memory_order_relaxed);
    if (mishap == Mishap::kDrop) return;
    // Made first, since a copy of its text that outlived the call would look like a race.
    std::exception_ptr error;
    if (mishap == Mishap::kFailLate)
      error = std::make_exception_ptr(std::runtime_error("as planned"));
    done(std::move(error));
  });
  if (mishap == Mishap::kThrowAndFinishLate) throw std::runtime_error("as planned");
}

}  // namespace

FlakyCase flaky_case(Rng& rng, Script& script, bool with_async) {
  CaseBuilder b(static_cast<std::uint32_t>(rng.next()));
  const int steps = rng.pick(1, 40);
  const int width = rng.pick(1, 12);
  const int layers = rng.pick(1, 4);
  StepNetBuilder net = b.step_net({.backward = rng.one_in(2)});
  Value x = net.sequence(b.feed({steps, 1, width}));
  for (int layer = 0; layer < layers; ++layer) {
    const State h = net.state(b.weights({1, width}, 1));
    const Value sum =
        net.op("Add", {x, net.op("MatMul", {net.link(h), b.weights({width, width}, width)})});
    const Value plain = net.op("Tanh", {sum});
    x = net.op(with_async && rng.one_in(2) ? "Later" : "Now", {plain});
    net.update(h, rng.one_in(2) ? x : plain);
  }
  b.result(net.collect(x));
  SessionOptions options;
  options.operators["Now"] = [&script](const OperatorSite& site) {
    return CustomKernel{site.inputs, [&script](const Operands& io) { run_step(script, io); }};
  };
  options.operators["Later"] = [&script](const OperatorSite& site) {
    return CustomKernel{site.inputs, {}, [&script](const Operands& io, Completion done) {
                          start_step(script, io, std::move(done));
                        }};
  };
  return {b.finish("a net with custom operators"), options, steps * layers};
}

}  // namespace rondel::stress
