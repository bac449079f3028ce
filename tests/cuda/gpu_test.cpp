// The code that calls CUDA, on the mock runtime.
#include <cuda.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <future>
#include <thread>

#include "../expect_error.h"
#include "../test_tensors.h"
#include "case.h"
#include "cuda/device.h"
#include "cuda/nvidia_library.h"
#include "mock_runtime.h"
#include "rondel/gpu_fault.h"

namespace rondel::cuda {
namespace {

// Contexts, loaded libraries and faults last as long as a process, so each test gets a new one.
void in_new_process(FunctionRef<void()> test) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    alarm(60);
    test();
    const testing::TestResult& result =
        *testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
    std::_Exit(result.Failed() ? 1 : 0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

// Its hoisted products go to cuBLAS, and it uses two streams.
Case small_stack(std::int64_t steps = 40) { return TimedShape{"", "lstm", 2, 3, steps}.build(); }

Session open_on(const Case& c, const char* device) {
  return Session(c.model, {.threads = 1, .device = device, .cuda = {.block_steps = 10}});
}

void expect_right_runs(const Case& c, const Session& session, int runs = 4) {
  const Session cpu(c.model, {.threads = 1});
  for (int run = 0; run < runs; ++run) {
    const NamedTensors feeds = run % 2 == 0 ? c.feeds : stress::other_feeds(c.feeds);
    EXPECT_LT(stress::largest_error(session.run(feeds), cpu.run(feeds)), 1e-5) << "run " << run;
  }
}

void use_gpu(const char* device) {
  const Case c = small_stack();
  expect_right_runs(c, open_on(c, device));
}

CUcontext current_context() {
  CUcontext context = nullptr;
  cuCtxGetCurrent(&context);
  return context;
}

TEST(MockGpu, ASessionMakesNoContextOnAnotherGpuAndLeavesTheThreadItsOwn) {
  in_new_process([] {
    use_gpu("cuda:1");
    EXPECT_GT(mock_machine().gpus[1].replays, 0);
    EXPECT_FALSE(mock_machine().gpus[0].has_context);
    EXPECT_EQ(current_context(), nullptr);

    cudaSetDevice(0);
    CUcontext own = current_context();
    use_gpu("cuda:1");
    EXPECT_EQ(current_context(), own);
  });
}

TEST(MockGpu, ASynchronisationAtAnyPointOfACaptureOnlyEndsCapturing) {
  in_new_process([] {
    const char* calls[] = {"cudaLaunchKernel", "cublasSgemm", "cudaStreamEndCapture"};
    mock_machine().gpus.resize(std::size(calls));
    for (int gpu = 0; gpu < std::ssize(calls); ++gpu) {
      int spoiled = 0;
      mock_machine().before_call = [&](std::string_view call) {
        if (call != calls[gpu]) return;
        std::jthread([&] {
          cudaSetDevice(gpu);
          spoiled += cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
        }).join();
      };
      use_gpu(("cuda:" + std::to_string(gpu)).c_str());
      use_gpu(("cuda:" + std::to_string(gpu)).c_str());
      EXPECT_EQ(spoiled, 1) << calls[gpu];
    }
    EXPECT_EQ(gpu_fault(), std::nullopt);
  });
}

TEST(MockGpu, AGlobalCaptureOfTheHostProgramSurvivesAWholeSession) {
  in_new_process([] {
    cudaStream_t stream = nullptr;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    std::jthread([] { use_gpu("cuda"); }).join();
    use_gpu("cuda");
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);

    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaThreadExchangeStreamCaptureMode(&mode);
    EXPECT_EQ(mode, cudaStreamCaptureModeGlobal);
  });
}

TEST(MockGpu, AStickyErrorIsReportedWhicheverCallMeetsIt) {
  for (const char* first : {"cudaMalloc", "cublasCreate_v2", "cublasSgemm", "cudaGraphLaunch",
                            "cudaStreamEndCapture", "cudaStreamSynchronize"}) {
    SCOPED_TRACE(first);
    in_new_process([&] {
      mock_machine().before_call = [&](std::string_view call) {
        if (call == first) mock_machine().gpus[1].sticky_error = cudaErrorIllegalAddress;
      };
      EXPECT_THROW(use_gpu("cuda:1"), Error);
      EXPECT_THAT(gpu_fault(),
                  testing::Optional(testing::MatchesRegex("GPU 1 .*cudaErrorIllegalAddress.*")));
    });
  }
}

TEST(MockGpu, ShortOfMemoryItGivesUpGraphsAndSpareRoomBeforeItFails) {
  in_new_process([] {
    const Case c = small_stack(1000);
    const Case longer{"", c.model, small_stack(1200).feeds};
    const Session session = open_on(c, "cuda");
    expect_right_runs(c, session);
    const auto arena_bytes = [&](const Case& of) {
      return session.explain(of.feeds).device_parts.at(0).arena_bytes;
    };
    const std::int64_t growth = arena_bytes(longer) - arena_bytes(c);
    mock_machine().gpus[0].free_bytes = growth;
    expect_right_runs(longer, session, 3);
    expect_right_runs(c, session, 3);

    EXPECT_THAT([&] { (void)session.run(small_stack(2000).feeds); },
                refuses_with("cudaErrorMemoryAllocation"));
    EXPECT_EQ(gpu_fault(), std::nullopt);
    expect_right_runs(c, session, 1);
  });
}

TEST(MockGpu, ACaptureOnOneGpuDoesNotHoldUpAnother) {
  in_new_process([] {
    const std::shared_ptr<Device> device = open_gpu(0);
    std::future<void> other;
    (void)device->make_stream()->capture([&] {
      other = std::async(std::launch::async, [] { use_gpu("cuda:1"); });
      EXPECT_EQ(other.wait_for(std::chrono::seconds(30)), std::future_status::ready);
    });
    other.get();
    EXPECT_GT(mock_machine().gpus[1].replays, 0);
  });
}

TEST(MockGpu, EachGenerationFromTuringOnRunsWithItsWorkspace) {
  in_new_process([] {
    std::vector<MockGpu>& gpus = mock_machine().gpus;
    gpus = {{{7, 5}}, {{8, 9}}, {{9, 0}}, {{10, 0}}, {{12, 0}}, {{7, 0}}, {{13, 0}, false, false}};
    for (int gpu = 0; gpu < 5; ++gpu) {
      use_gpu(("cuda:" + std::to_string(gpu)).c_str());
      EXPECT_EQ(gpus[gpu].blas_workspace_bytes, gpu < 2 ? 4 << 20 : 32 << 20) << gpu;
    }
    EXPECT_THAT([] { (void)open_gpu(5); }, refuses_with("capability 7.5 or more, got 7.0"));
    EXPECT_THAT([] { (void)open_gpu(6); }, refuses_with("cudaErrorUnsupportedPtxVersion"));
  });
}

TEST(MockGpu, MissingCublasStopsTheSessionFromBeingMade) {
  in_new_process([] {
    mock_machine().cublas_folder = "/elsewhere";
    EXPECT_THAT([] { (void)open_on(small_stack(), "cuda"); },
                refuses_with("cannot use GPU 0", "libcublas.so", "pip install"));
    mock_machine().cublas_folder = "/usr/local/cuda/lib64";
    use_gpu("cuda");
  });
}

TEST(NvidiaLibrary, LooksForPipsCublasBesideTheModuleAndTheCommand) {
  const std::filesystem::path prefix =
      testing::TempDir() + "rondel env " + std::to_string(getpid());
  const std::filesystem::path packages = prefix / "lib/python3.12/site-packages";
  std::filesystem::create_directories(packages);
  for (const auto& binary : {packages / "rondel/_core.so", prefix / "bin/rondel"}) {
    EXPECT_EQ(cublas_files(13, binary).at(1), packages / "nvidia/cu13/lib/libcublas.so.13");
    EXPECT_EQ(cublas_files(12, binary).at(1), packages / "nvidia/cublas/lib/libcublas.so.12");
  }
  EXPECT_EQ(cublas_files(13, prefix / "build/rondel").size(), 2);
  std::filesystem::remove_all(prefix);
  EXPECT_EQ(own_binary().filename(), "cuda_tests");
}

}  // namespace
}  // namespace rondel::cuda
