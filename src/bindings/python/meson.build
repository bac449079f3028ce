python = import('python').find_installation(pure: false)

# nanobind is built from the sources in its Python package, which pip installs for the build.
nanobind_root = run_command(
  python,
  '-c', 'import nanobind, os; print(os.path.dirname(nanobind.__file__))',
  check: true,
).stdout().strip()
nanobind_headers = declare_dependency(
  compile_args: [
    '-isystem' + nanobind_root / 'include',
    '-isystem' + nanobind_root / 'ext/robin_map/include',
  ],
  dependencies: python.dependency(include_type: 'system'),
)
nanobind = static_library(
  'nanobind',
  configure_file(
    input: nanobind_root / 'src/nb_combined.cpp',
    output: 'nanobind.cpp',
    copy: true,
  ),
  cpp_args: ['-fno-strict-aliasing', '-w', '-I' + nanobind_root / 'src'],
  dependencies: nanobind_headers,
  gnu_symbol_visibility: 'hidden',
)

subdir('rondel')
