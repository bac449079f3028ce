cuda_headers = declare_dependency(
  include_directories: [public_headers, include_directories('..', '../src')],
  dependencies: fmt,
)

nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
nvcc_args = ['-std=c++20', '-ccbin', cpp.cmd_array()[-1]]
has_toolkit = nvcc.found()
if has_toolkit
  # Fails before CUDA 12, and for a host compiler that is too new for the toolkit.
  probe = run_command(nvcc, nvcc_args, '-arch=sm_90', '-x', 'cu', '-E', '/dev/null', check: false)
  has_toolkit = get_option('cuda').require(probe.returncode() == 0, error_message: probe.stderr()).allowed()
endif
if has_toolkit
  toolkit = run_command('realpath', nvcc.full_path(), check: true).stdout().strip() / '../..'
  toolkit = run_command('realpath', '-m', toolkit, check: true).stdout().strip()
  toolkit_args = toolkit == '/usr' ? [] : ['-isystem', toolkit / 'include']
  cudart = cpp.find_library('cudart_static', dirs: toolkit / 'lib64', required: get_option('cuda'))
  has_toolkit = cudart.found() and cpp.has_header(
    'cublas_v2.h',
    args: toolkit_args,
    required: get_option('cuda'),
  )
endif
summary('GPU support', has_toolkit, bool_yn: true)

if has_toolkit
  # Machine code serves all later GPUs of its major version. The PTX serves any others after Hopper.
  nvcc_args += ['-O3', '--ftz=true', '-lineinfo', '-gencode=arch=compute_90,code=[sm_90,compute_90]']
  known_gpus = run_command(nvcc, '--list-gpu-code', check: true).stdout().split()
  foreach version : ['75', '80', '100', '120']
    if 'sm_' + version in known_gpus
      nvcc_args += '-gencode=arch=compute_@0@,code=sm_@0@'.format(version)
    endif
  endforeach
  compile_cuda = [
    nvcc,
    nvcc_args,
    '-Xcompiler=-fPIC,-fvisibility=hidden',
    get_option('werror') ? '-Werror=all-warnings' : [],
    ['-I', meson.project_source_root(), '-I', meson.project_source_root() / 'src'],
    ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  ]
  gpu_kernels = custom_target(
    input: 'kernels.cu',
    output: 'kernels.cu.o',
    depfile: 'kernels.cu.d',
    command: compile_cuda,
  )
  gpu_sources = ['blas_handle.cpp', 'gpu.cpp', 'gpu_state.cpp', 'nvidia_library.cpp', gpu_kernels]
  gpu_deps = [cudart, dependency('dl'), cpp.find_library('rt'), threads]
else
  gpu_sources = ['no_gpu.cpp']
  gpu_deps = []
  toolkit_args = []
endif

# Optimised in any build, as the CPU's kernels are.
host_kernels = static_library(
  'cuda_host_kernels',
  'host_kernels.cpp',
  dependencies: cuda_headers,
  override_options: ['optimization=2'],
)

cuda_dep = declare_dependency(
  link_with: static_library(
    'cuda_back_end',
    'accelerator.cpp',
    'context.cpp',
    'cut.cpp',
    'device_loop.cpp',
    'device_program.cpp',
    'split_net.cpp',
    'fuse.cpp',
    'instruction.cpp',
    'layers.cpp',
    'net_code.cpp',
    'script.cpp',
    'translate.cpp',
    'race_detector.cpp',
    'resident_weights.cpp',
    'simulator.cpp',
    'stream_plan.cpp',
    gpu_sources,
    cpp_args: toolkit_args,
    link_with: host_kernels,
    dependencies: [cuda_headers, compile_dep, gpu_deps],
  ),
  dependencies: cuda_headers,
)
