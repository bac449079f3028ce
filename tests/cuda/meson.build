cuda_cases_dep = declare_dependency(
  link_with: static_library(
    'cuda_cases',
    'checker.cpp',
    'kernel_cases.cpp',
    'timed_shapes.cpp',
    dependencies: cuda_headers,
    override_options: ['optimization=g'],
  ),
  dependencies: [cuda_headers, cases_dep, session_dep],
)

if has_toolkit
  # The linker takes nothing from NVIDIA's runtime, since these objects come first.
  mock_runtime_dep = declare_dependency(
    link_whole: static_library(
      'mock_runtime',
      'mock_runtime.cpp',
      cpp_args: toolkit_args,
      dependencies: cuda_headers,
      override_options: ['optimization=0'],
    ),
    link_args: ['-Wl,--wrap=dlopen', '-Wl,--export-dynamic-symbol=cu*'],
  )
endif

test(
  'cuda',
  executable(
    'cuda_tests',
    'back_end_test.cpp',
    has_toolkit ? 'gpu_test.cpp' : [],
    'simulator_test.cpp',
    'stream_plan_test.cpp',
    cpp_args: toolkit_args,
    dependencies: [has_toolkit ? mock_runtime_dep : [], test_deps, cuda_cases_dep],
    override_options: ['optimization=0'],
  ),
  timeout: 600,
)

gpu_check_deps = [
  declare_dependency(
    link_with: static_library('check_npy', '../../src/tools/cli/npy.cpp', dependencies: cuda_headers),
  ),
  cuda_cases_dep,
  stress_dep,
]
gpu_check = executable(
  'rondel_gpu_check',
  'gpu_check.cpp',
  has_toolkit ? 'host_program_checks.cpp' : [],
  'result_checks.cpp',
  'timings.cpp',
  cpp_args: has_toolkit ? [toolkit_args, '-DRONDEL_HAS_CUDA_TOOLKIT'] : [],
  dependencies: gpu_check_deps,
  override_options: ['optimization=g'],
  kwargs: bundled,
)

if has_toolkit
  executable(
    'rondel_gpu_check_on_mock',
    objects: gpu_check.extract_all_objects(recursive: false),
    dependencies: [mock_runtime_dep, gpu_check_deps],
  )
  if serving
    executable(
      'rondel_serve_on_mock',
      objects: rondel_serve.extract_all_objects(recursive: false),
      dependencies: [mock_runtime_dep, serve_dep],
    )
  endif
endif
