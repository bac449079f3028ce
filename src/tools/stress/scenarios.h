// Each of these runs one case, chosen by the trial's random numbers. Whatever it throws is a fault.
#pragma once

#include <array>
#include <string_view>

#include "tools/stress/trial.h"

namespace rondel::stress {

// The executor alone, on operators that hash what they read.
void stress_nets(Trial& trial);
void stress_queues(Trial& trial);
void stress_sleep(Trial& trial);
void stress_lengths(Trial& trial);

// Whole sessions.
void stress_schemes(Trial& trial);
void stress_callers(Trial& trial);
void stress_streams(Trial& trial);
void stress_gradients(Trial& trial);
void stress_user_model(Trial& trial);

// Runs that end badly, each followed by one that must not.
void stress_failures(Trial& trial);
void stress_allocations(Trial& trial);

void stress_simulator(Trial& trial);
void stress_gpu(Trial& trial);

struct Scenario {
  std::string_view name;
  void (*run)(Trial&);
};

inline constexpr std::array kScenarios{
    Scenario{"nets", stress_nets},           Scenario{"schemes", stress_schemes},
    Scenario{"queues", stress_queues},       Scenario{"sleep", stress_sleep},
    Scenario{"lengths", stress_lengths},     Scenario{"callers", stress_callers},
    Scenario{"streams", stress_streams},     Scenario{"gradients", stress_gradients},
    Scenario{"failures", stress_failures},   Scenario{"allocations", stress_allocations},
    Scenario{"simulator", stress_simulator}, Scenario{"gpu", stress_gpu},
    Scenario{"model", stress_user_model}};

}  // namespace rondel::stress
