cuda_cases_dep = declare_dependency(
  link_with: static_library(
    'cuda_cases',
    'kernel_cases.cpp',
    'timed_shapes.cpp',
    dependencies: cuda_headers,
    override_options: ['optimization=g'],
  ),
  dependencies: [cuda_headers, cases_dep],
)

cuda_tests = files('back_end_test.cpp', 'simulator_test.cpp', 'stream_plan_test.cpp')

# scripts/gpu-check puts the libraries that it needs beside it. An RPATH, unlike a RUNPATH, also
# serves the libraries that those need.
executable(
  'rondel_gpu_check',
  'gpu_check.cpp',
  '../../src/tools/cli/npy.cpp',
  build_rpath: '$ORIGIN',
  link_args: '-Wl,--disable-new-dtags',
  dependencies: [session_dep, cuda_cases_dep],
  override_options: ['optimization=g'],
)
