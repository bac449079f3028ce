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
serving = grpc.found() and hiredis.found() and openssl.found() and rapidjson.found()
# Asio and gRPC are slow to optimise.
serving_optimization = get_option('optimization') == '3' ? ['optimization=2'] : []

public_headers = include_directories('include')

subdir('cuda')
subdir('src')
subdir('packaging')
if get_option('tests')
  if get_option('benchmarks')
    subdir('bench')
  endif
  subdir('examples')
  subdir('tests')
endif

