# scripts/gpu-check puts the libraries that its programs need beside them. An RPATH, unlike a
# RUNPATH, also serves the libraries that those need.
bundled = {'build_rpath': '$ORIGIN', 'link_args': '-Wl,--disable-new-dtags'}

stack_dep = declare_dependency(
  link_with: static_library(
    'stack',
    'stack.cpp',
    dependencies: fmt,
    override_options: ['optimization=2'],
  ),
  dependencies: [fmt, gpu_deps, threads],
)

if has_toolkit
  # With -Dwerror=true, the build fails if a weight leaves the registers on any architecture.
  gpu_machine = custom_target(
    input: 'gpu_machine.cu',
    output: 'gpu_machine.cu.o',
    depfile: 'gpu_machine.cu.d',
    command: [compile_cuda, '-Xptxas=--warn-on-spills,--warn-on-local-memory-usage'],
  )
else
  gpu_machine = 'no_gpu_machine.cpp'
endif

executable(
  'resident_bench',
  'cpu_machine.cpp',
  'resident_bench.cpp',
  'resident_stack.cpp',
  gpu_machine,
  dependencies: stack_dep,
  override_options: ['optimization=g'],
  kwargs: bundled,
)

if has_toolkit
  cudnn = cpp.find_library('cudnn', dirs: toolkit / 'lib64', required: false)
  # It is written for cuDNN 9.
  if cudnn.found() and cpp.has_header_symbol('cudnn.h', 'CUDNN_STATUS_CATEGORY', args: toolkit_args)
    executable(
      'cudnn_bench',
      'cudnn_bench.cpp',
      cpp_args: toolkit_args,
      dependencies: [stack_dep, cudnn],
      override_options: ['optimization=g'],
      kwargs: bundled,
    )
  endif
endif
