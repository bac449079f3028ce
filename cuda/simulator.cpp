#include "cuda/simulator.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>

#include "base/fail.h"
#include "base/memory.h"
#include "cuda/host_kernels.h"
#include "cuda/race_detector.h"

namespace rondel::cuda {
namespace {

struct Work {
  std::vector<Touch> touches;
  std::function<void(std::minstd_rand&)> run;
};

struct SimulatedEvent final : Event {
  int stream = -1;  // Of its latest record.
  Clock clock;
};

struct SimulatedRecording final : Recording {
  std::vector<std::shared_ptr<const Work>> works;
};

// Every stream's queue, and the order in which they run.
class Simulator final : public Device {
 public:
  explicit Simulator(SimulatorOptions options)
      : options_(std::move(options)), rng_(options_.seed + 1) {}

  [[nodiscard]] Thresholds thresholds() const noexcept override { return options_.thresholds; }

  Memory allocate(Index bytes) override { return make_memory("allocate", bytes, false); }
  Memory allocate_pinned(Index bytes) override {
    return make_memory("allocate_pinned", bytes, false);
  }
  Memory upload(std::span<const std::byte> bytes) override {
    Memory memory = make_memory("upload", std::ssize(bytes), true);
    std::ranges::copy(bytes, memory.get());
    return memory;
  }

  std::unique_ptr<Stream> make_stream() override;
  std::unique_ptr<Event> make_event() override {
    announce("make_event");
    return std::make_unique<SimulatedEvent>();
  }

  bool announce(std::string_view call) const {
    return !options_.intercept || options_.intercept(call);
  }

  void enqueue(int stream, std::shared_ptr<const Work> work) {
    const std::lock_guard lock(mutex_);
    Queue& queue = queues_[stream];
    queue.clock.merge(host_clock_);
    queue.clock.tick(stream);
    Item& item = queue.items.emplace_back(Item{std::move(work)});
    for (const Touch& touch : item.work->touches) {
      const bool is_safe =
          attempt([&] { races_.check(touch, stream, queue.clock); }) || races_.is_allocated(touch);
      item.is_skipped |= !is_safe;
    }
    if (queue.items.size() >= kLongestQueue) drain(stream);
  }

  void record(int stream, SimulatedEvent& event) {
    const std::lock_guard lock(mutex_);
    event.stream = stream;
    event.clock = queues_[stream].clock;
  }

  void wait(int stream, const SimulatedEvent& event) {
    if (event.stream < 0) return;
    const std::lock_guard lock(mutex_);
    queues_[stream].clock.merge(event.clock);
    queues_[stream].items.push_back({.awaited = event.clock});
  }

  // Returns the first failure since the last call, on any stream.
  std::exception_ptr synchronise(int stream) {
    const std::lock_guard lock(mutex_);
    drain(stream);
    host_clock_.merge(queues_[stream].clock);
    return std::exchange(failure_, nullptr);
  }

 private:
  static constexpr std::size_t kLongestQueue = 1 << 12;

  // Work, or else a wait.
  struct Item {
    std::shared_ptr<const Work> work{};
    Clock awaited{};
    bool is_skipped = false;
  };
  struct Queue {
    std::deque<Item> items;
    Clock clock;  // What precedes the next work to be enqueued.
    Index done = 0;
  };

  bool attempt(FunctionRef<void()> action) noexcept {
    try {
      action();
      return true;
    } catch (...) {
      if (!failure_) failure_ = std::current_exception();
      return false;
    }
  }

  Memory make_memory(std::string_view call, Index bytes, bool read_only) {
    announce(call);
    const std::shared_ptr<std::byte> storage = allocate_aligned(bytes);
    std::fill_n(storage.get(), bytes, std::byte{0xff});
    Memory memory(storage.get(), [this, storage](std::byte* data) {
      const std::lock_guard lock(mutex_);
      for (int stream = 0; stream < std::ssize(queues_); ++stream) drain(stream);
      races_.remove(data);
    });
    const std::lock_guard lock(mutex_);
    races_.add({storage.get(), static_cast<std::size_t>(bytes)}, read_only);
    return memory;
  }

  [[nodiscard]] bool is_ready(const Queue& queue) const {
    if (queue.items.empty()) return false;
    const Item& item = queue.items.front();
    for (int stream = 0; stream < std::ssize(queues_) && !item.work; ++stream) {
      if (queues_[stream].done < item.awaited.at(stream)) return false;
    }
    return true;
  }

  // The first ready stream in a random ranking runs, so the last ones run only when they must. Some
  // stream is always ready, because a wait is only for work that was enqueued before it.
  void drain(int target) {
    if (queues_[target].items.empty()) return;
    std::vector<Queue*> ranking;
    ranking.reserve(queues_.size());
    for (Queue& queue : queues_) ranking.push_back(&queue);
    const std::uint32_t patience = 1U << (rng_() % 12);
    for (std::uint32_t turn = 0; !queues_[target].items.empty(); ++turn) {
      if (turn % patience == 0) std::shuffle(ranking.begin(), ranking.end(), rng_);
      Queue& queue = **std::ranges::find_if(ranking, [&](Queue* q) { return is_ready(*q); });
      const Item& item = queue.items.front();
      if (item.work && !item.is_skipped) attempt([&] { item.work->run(rng_); });
      if (item.work) ++queue.done;
      queue.items.pop_front();
    }
  }

  SimulatorOptions options_;
  std::mutex mutex_;
  std::minstd_rand rng_;
  std::deque<Queue> queues_;
  Clock host_clock_;
  RaceDetector races_;
  std::exception_ptr failure_;
};

template <class T>
void add_matrices(std::vector<Touch>& touches, const Gemm::Matrices<T>& matrices, Index rows,
                  Index columns, int batches) {
  const Index bytes = ((columns - 1) * matrices.leading + rows) * Index{sizeof(float)};
  for (int i = 0; i < (matrices.batch_stride == 0 ? 1 : batches); ++i) {
    touches.push_back(
        {reinterpret_cast<const std::byte*>(matrices.data + i * matrices.batch_stride), bytes,
         !std::is_const_v<T>});
  }
}

class SimulatedStream final : public Stream {
 public:
  SimulatedStream(Simulator& simulator, int id) : simulator_(simulator), id_(id) {}
  ~SimulatedStream() override { simulator_.synchronise(id_); }
  SimulatedStream(const SimulatedStream&) = delete;
  SimulatedStream& operator=(const SimulatedStream&) = delete;

  void copy(std::byte* to, const std::byte* from, Index bytes) override {
    simulator_.announce("copy");
    add({{{from, bytes, false}, {to, bytes, true}},
         [=](std::minstd_rand& /*rng*/) { std::copy_n(from, bytes, to); }});
  }

  void launch(const Launch& launch) override {
    simulator_.announce("launch");
    std::vector<Touch> touches;
    for (const Operand& o : std::span(launch.operands, launch.operand_count)) {
      const bool is_one_run = o.step_bytes == 0 || o.step_bytes == o.bytes;
      const Index bytes = o.bytes + (is_one_run ? (launch.grid.steps - 1) * o.step_bytes : 0);
      for (Index step = 0; step < (is_one_run ? 1 : launch.grid.steps); ++step)
        touches.push_back({o.data + step * o.step_bytes, bytes, o.is_written});
    }
    add({std::move(touches), [launch](std::minstd_rand& rng) { launch_on_host(launch, rng); }});
  }

  void gemm(const Gemm& gemm) override {
    simulator_.announce("gemm");
    if (!has_blas_) refuse_in_capture("setting cuBLAS up");
    has_blas_ = true;
    std::vector<Touch> touches;
    add_matrices(touches, gemm.a, gemm.transpose_a ? gemm.k : gemm.m,
                 gemm.transpose_a ? gemm.m : gemm.k, gemm.batches);
    add_matrices(touches, gemm.b, gemm.k, gemm.n, gemm.batches);
    add_matrices(touches, gemm.c, gemm.m, gemm.n, gemm.batches);
    add({std::move(touches), [gemm](std::minstd_rand& /*rng*/) { gemm_on_host(gemm); }});
  }

  void record(Event& event) override {
    begin_uncaptured("record");
    simulator_.record(id_, static_cast<SimulatedEvent&>(event));
  }

  void wait(const Event& event) override {
    if (begin_uncaptured("wait")) simulator_.wait(id_, static_cast<const SimulatedEvent&>(event));
  }

  std::unique_ptr<Recording> capture(FunctionRef<void()> enqueue) override {
    if (!begin_uncaptured("capture")) return nullptr;
    capturing_ = std::make_unique<SimulatedRecording>();
    try {
      enqueue();
    } catch (...) {
      capturing_.reset();
      throw;
    }
    return std::move(capturing_);
  }

  void replay(const Recording& recording) override {
    if (!begin_uncaptured("replay")) return;
    for (const auto& work : static_cast<const SimulatedRecording&>(recording).works)
      simulator_.enqueue(id_, work);
  }

  void synchronise() override {
    begin_uncaptured("synchronise");
    if (const std::exception_ptr failure = simulator_.synchronise(id_))
      std::rethrow_exception(failure);
  }

 private:
  void refuse_in_capture(const char* what) const {
    if (capturing_) fail(ErrorCode::kOperatorFailed, "cudaErrorStreamCaptureUnsupported: {}", what);
  }

  bool begin_uncaptured(const char* call) const {
    refuse_in_capture(call);
    return simulator_.announce(call);
  }

  void add(Work work) {
    auto shared = std::make_shared<const Work>(std::move(work));
    if (capturing_) return capturing_->works.push_back(std::move(shared));
    simulator_.enqueue(id_, std::move(shared));
  }

  Simulator& simulator_;
  int id_;
  bool has_blas_ = false;
  std::unique_ptr<SimulatedRecording> capturing_;
};

std::unique_ptr<Stream> Simulator::make_stream() {
  announce("make_stream");
  const std::lock_guard lock(mutex_);
  queues_.emplace_back();
  return std::make_unique<SimulatedStream>(*this, static_cast<int>(queues_.size()) - 1);
}

}  // namespace

std::shared_ptr<Device> make_simulator(SimulatorOptions options) {
  return std::make_shared<Simulator>(std::move(options));
}

}  // namespace rondel::cuda
