google_benchmark = dependency('benchmark', include_type: 'system')
executable(
  'executor_bench',
  'executor_bench.cpp',
  dependencies: [sched_dep, google_benchmark, dependency('tbb', include_type: 'system')],
)
executable('kernel_bench', 'kernel_bench.cpp', dependencies: [primitives_dep, google_benchmark])
executable('toolkit_bench', 'toolkit_bench.cpp', dependencies: [rondel_dep, google_benchmark])
executable('stream_bench', 'stream_bench.cpp', dependencies: [rondel_dep, google_benchmark])
executable('serve_load', 'serve_load.cpp', dependencies: fmt)
