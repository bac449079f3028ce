# A program of its own, since it replaces the allocator.
test(
  'real time',
  executable(
    'real_time_tests',
    'real_time_test.cpp',
    cpp_args: '-DRONDEL_ROOT="@0@"'.format(meson.project_source_root()),
    link_args: '-Wl,--wrap=pthread_mutex_lock',
    dependencies: test_deps,
    override_options: ['optimization=0'],
  ),
)
