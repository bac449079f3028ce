python.extension_module(
  '_core',
  '../arrays.cpp',
  '../calibration_bindings.cpp',
  '../calls.cpp',
  '../model_bindings.cpp',
  '../module.cpp',
  '../stream_bindings.cpp',
  '../remote_bindings.cpp',
  '../gradient_bindings.cpp',
  include_directories: private_headers,
  link_with: nanobind,
  link_args: '-Wl,--exclude-libs,ALL',
  dependencies: [local_rondel_dep, fmt, nanobind_headers],
  subdir: 'rondel',
  install: true,
)

python.extension_module(
  '_remote_backend',
  '../remote_module.cpp',
  link_args: '-Wl,--exclude-libs,ALL',
  dependencies: [rondel_dep, python.dependency(include_type: 'system')],
  subdir: 'rondel',
  install: true,
)

if has_provider
  custom_target(
    input: provider,
    output: 'librondel_provider.so',
    command: ['cp', '@INPUT@', '@OUTPUT@'],
    install: true,
    install_dir: python.get_install_dir() / 'rondel',
    install_tag: 'python-runtime',
  )
endif

package_files = ['__init__.py', '_arrays.py', '_core.pyi', '_pickling.py', 'backend.py', 'py.typed']
package_files += ['_remote.py', 'ray.py', 'torch.py']
python.install_sources(package_files, subdir: 'rondel')
# With these beside the extension, the build folder can be imported from without installing it.
foreach name : package_files
  configure_file(input: name, output: name, copy: true)
endforeach

subdir('onnxruntime')
