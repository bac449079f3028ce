test_deps = [
  c_api_dep,
  dependency('gtest', main: true, include_type: 'system'),
  dependency('gmock', include_type: 'system'),
]

subdir('cuda')

test(
  'rondel',
  executable(
    'rondel_tests',
    'base/tensor_test.cpp',
    'graph/cutting_test.cpp',
    'graph/dependency_graph_test.cpp',
    'graph/test_graphs.cpp',
    'model/backend_test.cpp',
    'model/model_test.cpp',
    'onnx/custom_test.cpp',
    'primitives/division_test.cpp',
    'bindings/c_api_test.cpp',
    'compile/plan_test.cpp',
    'session/session_test.cpp',
    'session/stream_test.cpp',
    'sched/cpu_count_test.cpp',
    'sched/gang_test.cpp',
    'sched/hazards_test.cpp',
    'sched/partition_test.cpp',
    'sched/schedule_test.cpp',
    'sched/test_nets.cpp',
    'sched/threaded_executor_test.cpp',
    'session/gradients_test.cpp',
    cpp_args: [
      '-DRONDEL_DEMO_MODEL="@0@"'.format(meson.project_source_root() / 'examples/demo/morse.onnx'),
      '-ffp-contract=off',
    ],
    dependencies: [test_deps, cuda_headers, cases_dep],
    override_options: ['optimization=g'],
  ),
  timeout: 600,
)

# These use no threads and are slow to compile, so they are a program of their own.
test(
  'kernels',
  executable(
    'kernel_tests',
    'kernels/emulated.cpp',
    'kernels/kernels_test.cpp',
    'kernels/narrow_test.cpp',
    'kernels/planes_test.cpp',
    'session/kernel_tables_test.cpp',
    cpp_args: '-ffp-contract=off',
    dependencies: test_deps,
    override_options: ['optimization=g'],
  ),
  timeout: 600,
)

subdir('session')
subdir('fuzz')
