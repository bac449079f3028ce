project(
  'rondel',
  'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0.0',
  default_options: ['cpp_std=c++20', 'buildtype=release', 'warning_level=2', 'b_ndebug=if-release'],
)

cpp = meson.get_compiler('cpp')
# The linker decides what the shared library and the Python module export.
add_project_arguments(
  '-fno-semantic-interposition',
  '-fvisibility-inlines-hidden',
  '-DRONDEL_VERSION="@0@"'.format(meson.project_version()),
  language: 'cpp',
)

# Only headers are used, and Meson's own search for Boost fails where no Boost library is installed.
cpp.has_header('boost/lockfree/queue.hpp', required: true)
boost = declare_dependency()
fmt = dependency('fmt', version: '>=9', include_type: 'system')
highway = dependency('libhwy', version: '>=1.0.3', include_type: 'system')
threads = dependency('threads')
zlib = dependency('zlib', include_type: 'system')

grpc = dependency('grpc++', required: get_option('serve'), include_type: 'system')
hiredis = dependency('hiredis', required: get_option('serve'), include_type: 'system')
openssl = dependency('openssl', required: get_option('serve'), include_type: 'system')
rapidjson = dependency('RapidJSON', required: get_option('serve'), include_type: 'system')
spdlog = dependency('spdlog', required: get_option('serve'), include_type: 'system')
serving = grpc.found() and hiredis.found() and openssl.found() and rapidjson.found() and spdlog.found()
# Asio and gRPC are slow to optimise.
serving_optimization = get_option('optimization') == '3' ? ['optimization=2'] : []

public_headers = include_directories('include')
private_headers = include_directories('src')

# Each folder uses only those before it; docs/architecture.md has the table, and a test checks it.
subdir('src/base')
subdir('src/kernels')
subdir('src/sched')
subdir('src/graph')
subdir('src/ir')
subdir('src/primitives')
subdir('src/onnx')
subdir('src/passes')
subdir('src/autodiff')
subdir('src/model')
subdir('src/streaming')
subdir('src/compile')
subdir('cuda')
subdir('src/session')
if serving
  subdir('src/net')
  subdir('src/protocol')
endif
subdir('src/remote')
subdir('src/bindings/c')

# The library as its users see it: the public headers, and no others.
rondel_dep = declare_dependency(
  include_directories: public_headers,
  dependencies: [
    remote_dep.partial_dependency(links: true, link_args: true),
    c_api_dep.partial_dependency(links: true, link_args: true),
  ],
)
meson.override_dependency('rondel', rondel_dep)
# The same without the remote back end, for code that must not load a TLS library.
local_rondel_dep = declare_dependency(
  include_directories: public_headers,
  dependencies: c_api_dep.partial_dependency(links: true, link_args: true),
)

subdir('src/tools/stress')
if serving
  subdir('src/tools/serve')
endif
subdir('src/tools/cli')
subdir('src/bindings/provider')
if get_option('python')
  subdir('src/bindings/python')
endif

subdir('packaging')
if get_option('tests')
  if get_option('benchmarks')
    subdir('bench')
  endif
  subdir('bench/gpu')  # Its programs are also checks.
  subdir('examples')
  subdir('tests')
endif

