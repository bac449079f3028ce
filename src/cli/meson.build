rondel_command = executable(
  'rondel',
  'array_files.cpp',
  'inspect_command.cpp',
  'main.cpp',
  'npy.cpp',
  'run_command.cpp',
  'sample_feeds.cpp',
  dependencies: [
    rondel_dep,
    fmt,
    dependency('CLI11', include_type: 'system'),
    dependency('libzip', include_type: 'system'),
  ],
  install: true,
)
