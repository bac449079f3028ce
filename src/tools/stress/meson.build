# Apart from the suite, since the tests of the CUDA back end use them too.
cases_dep = declare_dependency(
  link_with: static_library(
    'stress_cases',
    'cases/case.cpp',
    'cases/random_net.cpp',
    'cases/stream_case.cpp',
    dependencies: base_deps,
    override_options: ['optimization=g'],
  ),
)

stress_dep = declare_dependency(
  link_with: static_library(
    'stress',
    'allocation_scenario.cpp',
    'delays.cpp',
    'device_scenarios.cpp',
    'elsewhere.cpp',
    'executor_scenarios.cpp',
    'failing_allocator.cpp',
    'failure_scenario.cpp',
    'flaky_case.cpp',
    'hashing_net.cpp',
    'run_cases.cpp',
    'session_scenarios.cpp',
    'supervisor.cpp',
    'trial.cpp',
    # ThreadSanitizer does not model Asio's fences, and its queue has a lock in any case.
    cpp_args: '-DBOOST_ASIO_DISABLE_FENCED_BLOCK',
    dependencies: [session_dep, cases_dep, cuda_headers],
    override_options: get_option('optimization') == '3' ? ['optimization=1'] : [],
  ),
  # The forms of operator new that rondel uses; see failing_allocator.cpp.
  link_args: '-Wl,--wrap=_Znwm,--wrap=_ZnwmSt11align_val_t,--wrap=_ZnwmSt11align_val_tRKSt9nothrow_t',
  include_directories: private_headers,
)
