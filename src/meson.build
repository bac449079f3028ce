# Each folder uses only those before it; docs/architecture.md has the table, and a test checks it.
private_headers = include_directories('.')

subdir('base')
subdir('kernels')
subdir('sched')
subdir('graph')
subdir('ops')
subdir('onnx')
subdir('passes')
subdir('model')
subdir('runtime')
if serving
  subdir('net')
  subdir('protocol')
endif
subdir('remote')

# The library as its users see it: the public headers, and no others.
rondel_dep = declare_dependency(
  include_directories: public_headers,
  dependencies: [
    remote_dep.partial_dependency(links: true, link_args: true),
    runtime_dep.partial_dependency(links: true, link_args: true),
  ],
)
meson.override_dependency('rondel', rondel_dep)

subdir('stress')
if serving
  subdir('serve')
endif
subdir('cli')
if get_option('python')
  subdir('python')
endif
