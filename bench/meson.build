executable(
  'toolkit_bench',
  'toolkit_bench.cpp',
  dependencies: [rondel_dep, dependency('benchmark', include_type: 'system')],
)
