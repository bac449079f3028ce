#include "cuda/simulator.h"

#include <cmath>
#include <set>

#include "../expect_error.h"
#include "copy_launch.h"

namespace rondel::cuda {
namespace {

// Two streams, and three cells of one float that start as 1, 2 and 3.
struct TwoStreams {
  explicit TwoStreams(std::uint32_t seed = 0) : device(make_simulator({seed})) {
    for (int i = 0; i < 3; ++i) value(i) = static_cast<float>(i + 1);
  }

  [[nodiscard]] std::byte* cell(int i) const { return memory.get() + i * sizeof(float); }
  [[nodiscard]] float& value(int i) const { return *reinterpret_cast<float*>(cell(i)); }
  void copy(Stream& stream, int to, int from) const {
    stream.launch(copy_launch(cell(to), cell(from), 1));
  }
  void join() const {
    second->record(*event);
    first->wait(*event);
    first->synchronise();
  }

  std::shared_ptr<Device> device;
  Memory memory = device->allocate(4 * sizeof(float));
  std::unique_ptr<Event> event = device->make_event();
  std::unique_ptr<Stream> first = device->make_stream();
  std::unique_ptr<Stream> second = device->make_stream();
};

TEST(Simulator, RunsNothingUntilTheHostWaitsAndStartsMemoryAsNan) {
  const TwoStreams t;
  t.copy(*t.first, 1, 0);
  EXPECT_EQ(t.value(1), 2);
  t.first->synchronise();
  EXPECT_EQ(t.value(1), 1);
  EXPECT_TRUE(std::isnan(t.value(3)));
}

TEST(Simulator, ReportsEachKindOfHazardUnlessAnEventOrdersIt) {
  struct Hazard {
    int to;
    int from;
    const char* message;
  };
  for (const Hazard& h :
       {Hazard{2, 1, "reads byte 4"}, {0, 2, "writes byte 0"}, {1, 2, "writes byte 4"}}) {
    for (const bool ordered : {false, true}) {
      const TwoStreams t;
      t.copy(*t.first, 1, 0);
      t.first->record(*t.event);
      if (ordered) t.second->wait(*t.event);
      t.copy(*t.second, h.to, h.from);
      if (ordered) {
        EXPECT_NO_THROW(t.join());
      } else {
        EXPECT_THAT([&] { t.join(); }, refuses_with("unordered access", h.message));
      }
    }
  }
}

TEST(Simulator, AWaitBindsToTheRecordBeforeItOrToNone) {
  for (const bool recorded_before : {false, true}) {
    const TwoStreams t;
    if (recorded_before) t.first->record(*t.event);
    t.second->wait(*t.event);
    t.copy(*t.first, 1, 0);
    t.first->record(*t.event);
    t.copy(*t.second, 2, 1);
    EXPECT_THAT([&] { t.join(); }, refuses_with("unordered access"));
  }
}

TEST(Simulator, TheSeedDecidesARace) {
  const auto outcome = [](std::uint32_t seed) {
    const TwoStreams t(seed);
    t.copy(*t.first, 1, 0);
    t.copy(*t.second, 2, 1);
    EXPECT_THROW(t.join(), Error);
    return t.value(2);
  };
  std::set<float> seen;
  for (std::uint32_t seed = 0; seed < 20; ++seed) {
    EXPECT_EQ(outcome(seed), outcome(seed));
    seen.insert(outcome(seed));
  }
  EXPECT_EQ(seen, (std::set<float>{1, 2}));
}

TEST(Simulator, HoldsAKernelToItsOperandsAndThemToTheirMemory) {
  const TwoStreams t;
  const Memory constant = t.device->upload(std::span(t.cell(0), sizeof(float)));
  Launch overrun = copy_launch(t.cell(2), t.cell(0), 1);
  overrun.ops[0].map.count = 2;
  for (const Launch& launch :
       {overrun, copy_launch(t.cell(3), t.cell(0), 2), copy_launch(constant.get(), t.cell(1), 1)}) {
    t.first->launch(launch);
    EXPECT_THAT([&] { t.first->synchronise(); }, refuses_with("cudaErrorIllegalAddress"));
  }
}

TEST(Simulator, ACaptureRunsOnlyWhenReplayedAndRefusesWhatCudaWould) {
  const TwoStreams t;
  const auto recording = t.first->capture([&] { t.copy(*t.first, 1, 0); });
  t.first->synchronise();
  EXPECT_EQ(t.value(1), 2);
  t.first->replay(*recording);
  t.first->synchronise();
  EXPECT_EQ(t.value(1), 1);
  EXPECT_THAT([&] { (void)t.first->capture([&] { t.first->synchronise(); }); },
              refuses_with("cudaErrorStreamCaptureUnsupported"));
  EXPECT_THAT([&] { (void)t.first->capture([&] { t.first->gemm({}); }); }, refuses_with("cuBLAS"));
}

}  // namespace
}  // namespace rondel::cuda
