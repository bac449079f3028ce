# Contraction is off so that only explicit FMAs fuse: otherwise a result could depend on its tile.
kernel_args = ['-ffp-contract=off', '-fno-math-errno']

kernel_targets = {'Portable': []}
select_args = []
if host_machine.cpu_family() == 'aarch64'
  # Highway declares its NEON functions with this extension. The kernels use none of it.
  kernel_targets = {'Portable': ['-march=armv8-a+crypto']}
elif host_machine.cpu_family() == 'x86_64'
  avx2_args = ['-mavx2', '-mfma', '-mbmi', '-mbmi2', '-mf16c', '-mpclmul', '-maes']
  avx512_args = ['-mavx512f', '-mavx512vl', '-mavx512dq', '-mavx512bw', '-mavx512cd']
  if 'avx2' in get_option('instruction_sets')
    kernel_targets += {'Avx2': avx2_args + ['-DRONDEL_LANES=8']}
    select_args += '-DRONDEL_HAS_AVX2'
  endif
  if 'avx512' in get_option('instruction_sets')
    kernel_targets += {'Avx512': avx2_args + avx512_args + ['-DRONDEL_LANES=16']}
    select_args += '-DRONDEL_HAS_AVX512'
  endif
endif

kernel_tables = []
foreach name, args : kernel_targets
  kernel_tables += static_library(
    'integer_kernels_' + name.to_lower(),
    'integer_target.cpp',
    cpp_args: kernel_args + args + [
      '-DRONDEL_TABLE=k@0@IntegerKernels'.format(name),
      '-DRONDEL_VNNI_TABLE=k@0@VnniKernels'.format(name),
    ],
    dependencies: [base_dep, highway],
    override_options: ['optimization=3'],
  )
  kernel_tables += static_library(
    'kernels_' + name.to_lower(),
    'target.cpp',
    cpp_args: kernel_args + args + [
      '-DRONDEL_TABLE=k@0@Kernels'.format(name),
      '-DRONDEL_TABLE_NAME="@0@"'.format(name.to_lower()),
    ],
    dependencies: [base_dep, highway],
    # Also in a debug build, or as a subproject of one, where they would be unusably slow.
    override_options: ['optimization=3'],
  )
endforeach

kernels_dep = declare_dependency(
  link_with: static_library(
    'kernels',
    'narrow.cpp',
    'pack.cpp',
    'select.cpp',
    cpp_args: select_args,
    link_with: kernel_tables,
    dependencies: [base_dep, highway],
  ),
  dependencies: [base_dep, highway],
)
