rondel_command = executable(
  'rondel',
  'array_files.cpp',
  'main.cpp',
  'npy.cpp',
  'run_command.cpp',
  dependencies: [
    rondel_dep,
    fmt,
    dependency('CLI11', include_type: 'system'),
    dependency('libzip', include_type: 'system'),
  ],
  install: true,
)
