#include "sched/threaded_executor.h"

#include <atomic>
#include <filesystem>
#include <fstream>
#include <thread>

#include "expect_error.h"
#include "sched/pool.h"
#include "sched/task_queue.h"
#include "sched/test_nets.h"

namespace rondel::sched {
namespace {

// Long enough for every other thread to have gone to sleep.
void let_the_others_sleep() { std::this_thread::sleep_for(std::chrono::milliseconds(20)); }

// Those of this process that are on a core or waiting for one.
int running_threads() {
  int count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string status;
    std::getline(std::ifstream(task.path() / "stat"), status);
    if (status.find(") R ") != std::string::npos) ++count;
  }
  return count;
}

TEST(ThreadedExecutor, ALowLayerRunsAheadOfAHighOneByExactlyTheWindow) {
  const Schedule schedule = finest_schedule("h- x > h; h g- > g", 4);
  std::atomic<int> low_steps = 0;
  const CallbackRunner runner([&](const OpTask& task) {
    if (task.op == 0) ++low_steps;
    if (task.op == 1 && task.position() == 0) {
      EXPECT_TRUE(eventually([&] { return low_steps >= 4; }));
      let_the_others_sleep();
      EXPECT_EQ(low_steps, 4);
    }
  });
  for (const Direction direction : {Direction::kForward, Direction::kBackward}) {
    low_steps = 0;
    run_threaded({schedule, runner, 50, direction}, 2);
    EXPECT_EQ(low_steps, 50);
  }
}

TEST(ThreadedExecutor, AStepIsNotOverUntilAllItsOperatorsAre) {
  const Schedule schedule = finest_schedule("x > a; a > b; x > y", 4);
  std::atomic<int> last_listed = 0;
  const CallbackRunner runner([&](const OpTask& task) {
    if (task.op == 2) ++last_listed;
    if (task.op == 1 && task.timestep == 0) {
      EXPECT_TRUE(eventually([&] { return last_listed >= 4; }));
      let_the_others_sleep();
      EXPECT_EQ(last_listed, 4);
    }
  });
  run_threaded({schedule, runner, 10}, 3);
}

TEST(ThreadedExecutor, AHeldWriterHoldsBackTheNextOne) {
  struct Case {
    const char* net;
    int held_back;  // This operator, in the run's last step, must wait for 0@0.
    Index steps;
  };
  for (const Case& c : {Case{"x > a; x > a; a > y", 1, 1}, Case{"S x > S; x > y", 0, 2}}) {
    std::atomic<bool> released = false;
    const CallbackRunner runner([&](const OpTask& task) {
      if (task.op == 0 && task.timestep == 0) {
        let_the_others_sleep();
        released = true;
      } else if (task.op == c.held_back && task.timestep == c.steps - 1) {
        EXPECT_TRUE(released) << c.net;
      }
    });
    run_threaded({finest_schedule(c.net, 4), runner, c.steps}, 3);
  }
}

TEST(ThreadedExecutor, ALineIsOneTaskABlockAndPassesThroughNoLock) {
  EXPECT_TRUE(boost::lockfree::queue<OpTask>(1).is_lock_free());
  Schedule schedule(parse_net("x > a; a > b; b > c"), {});
  schedule.set_window(25, 2);
  EXPECT_EQ(schedule.chains().size(), 1);
  std::atomic<int> calls = 0;
  const CallbackRunner runner([&](const OpTask&) { ++calls; });
  run_threaded({schedule, runner, 100}, 2);
  EXPECT_EQ(calls, 3 * 4);
}

TEST(ThreadedExecutor, ThrottledThreadsSleep) {
  const CallbackRunner runner([&](const OpTask& task) {
    if (task.op != 1 || task.position() != 0) return;
    EXPECT_TRUE(eventually([] { return running_threads() == 1; }));
  });
  run_threaded({finest_schedule("h- > h; h g- > g", 2), runner, 20, Direction::kBackward}, 4);
}

TEST(ThreadedExecutor, TasksCoverBlocksInEitherDirection) {
  Schedule schedule(parse_net("h- > h"), {});
  NetSpec sequential = schedule.net();
  sequential.operators[0].is_sequential = true;
  schedule = Schedule(sequential, {});
  schedule.set_window(4, 2);
  std::vector<std::pair<Index, int>> seen;
  const CallbackRunner runner(
      [&](const OpTask& task) { seen.emplace_back(task.timestep, task.count); });
  run_threaded({schedule, runner, 10, Direction::kForward}, 2);
  run_threaded({schedule, runner, 0, Direction::kForward}, 2);
  run_threaded({schedule, runner, 10, Direction::kBackward}, 2);
  EXPECT_EQ(seen, (decltype(seen){{0, 4}, {4, 4}, {8, 2}, {9, 4}, {5, 4}, {1, 2}}));
}

TEST(ThreadedExecutor, AFailureEndsItsRunAndTheNextIsClean) {
  struct Case {
    std::function<void()> thrower;
    const char* cause;
  };
  const Schedule schedule = finest_schedule("x > a; a h- > h; h > y", 4);
  for (const Case& c :
       {Case{[] { throw Error(ErrorCode::kInvalidInput, "bad index"); }, "bad index"},
        Case{[] { throw std::runtime_error("foreign"); }, "foreign"},
        Case{[] { throw std::bad_alloc(); }, "out of memory"},
        Case{[] { throw 7; }, "unknown type"}}) {
    for (const int threads : {1, 2, 8}) {
      std::atomic<int> calls = 0;
      bool failing = true;
      const CallbackRunner runner([&](const OpTask& task) {
        ++calls;
        if (failing && task.op == 1 && task.timestep == 3) c.thrower();
      });
      const sched::Run run{schedule, runner, 100};
      EXPECT_THAT([&] { run_threaded(run, threads); },
                  refuses_with("operator 1 at timestep 3", c.cause));
      EXPECT_LE(calls, 3 * 7);
      EXPECT_THAT([&] { run_serial(run); }, refuses_with("operator 1 at timestep 3", c.cause));
      calls = 0;
      failing = false;
      run_threaded(run, threads);
      EXPECT_EQ(calls, 300);
    }
  }
}

TEST(ThreadedExecutor, SetUpDoesNotDependOnT) {
  const Schedule schedule = finest_schedule("x > a; a h- > h", 4);
  const CallbackRunner runner([](const OpTask& task) {
    if (task.position() == 100) throw std::runtime_error("far enough");
  });
  EXPECT_THAT(
      [&] {
        run_threaded({schedule, runner, Index{1} << 60}, 2);
      },
      refuses_with("far enough"));
}

TEST(ThreadedExecutor, RefusesNegativeStepsAndNoThreads) {
  const Schedule schedule = finest_schedule("x > y", 1);
  const CallbackRunner runner([](const OpTask&) {});
  EXPECT_THAT([&] { run_threaded({schedule, runner, -1}, 2); }, refuses_with("got -1"));
  EXPECT_THAT([&] { run_threaded({schedule, runner, 1}, 0); }, refuses_with("1 to 64 threads"));
}

TEST(ThreadedExecutor, ThreadsThatFellAsleepComeBackForNewWork) {
  // Operators 1 and 2 can finish only if they run at once, each time after a long lone operator.
  const Schedule schedule = finest_schedule("b- c- > a; a > b; a > c", 2);
  std::atomic<Index> arrived = 0;
  const CallbackRunner runner([&](const OpTask& task) {
    if (task.op == 0) return let_the_others_sleep();
    ++arrived;
    EXPECT_TRUE(eventually([&] { return arrived >= 2 * (task.timestep + 1); }));
  });
  run_threaded({schedule, runner, 6}, 2);
}

TEST(ThreadedExecutor, ManyCallersShareOnePool) {
  const int workers = std::max(pool_size(), 2);
  const Schedule schedule = finest_schedule("h- > h; h g- > g; g f- > f", 4);
  std::atomic<int> calls = 0;
  const CallbackRunner runner([&](const OpTask&) { ++calls; });
  std::vector<std::thread> callers(6);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (int i = 0; i < 40; ++i) run_threaded({schedule, runner, 30}, 3);
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(calls, 6 * 40 * 30 * 3);
  EXPECT_EQ(pool_size(), workers);
}

}  // namespace
}  // namespace rondel::sched
