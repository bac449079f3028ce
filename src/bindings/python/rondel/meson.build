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
  dependencies: [rondel_dep, fmt, nanobind_headers],
  subdir: 'rondel',
  install: true,
)

package_files = ['__init__.py', '_arrays.py', '_core.pyi', '_pickling.py', 'backend.py', 'py.typed']
package_files += ['_remote.py', 'ray.py', 'torch.py']
python.install_sources(package_files, subdir: 'rondel')
# With these beside the extension, the build folder can be imported from without installing it.
foreach name : package_files
  configure_file(input: name, output: name, copy: true)
endforeach
