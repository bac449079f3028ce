# The plugin execution provider for ONNX Runtime. It needs only ONNX Runtime's headers.
onnxruntime_headers = meson.project_source_root() / get_option('onnxruntime_headers')
onnxruntime = declare_dependency(compile_args: '-isystem' + onnxruntime_headers)
has_provider = get_option('provider').require(
  import('fs').is_file(onnxruntime_headers / 'onnxruntime_ep_c_api.h'),
  error_message: 'ONNX Runtime\'s headers are not in ' + onnxruntime_headers + '; run scripts/setup',
).allowed()
summary('Provider for ONNX Runtime', has_provider, bool_yn: true)
if not has_provider
  subdir_done()
endif

provider = shared_module(
  'rondel_provider',
  'fused_node.cpp',
  'ort_api.cpp',
  'part.cpp',
  'provider.cpp',
  'selection.cpp',
  schema_code[1],
  # rondel's workers outlive their sessions, so the library must stay when it is unregistered.
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map', '-Wl,-z,nodelete'],
  link_depends: 'exports.map',
  dependencies: [local_rondel_dep, onnxruntime, protobuf],
  # Its time goes into the library.
  override_options: get_option('optimization') == '3' ? ['optimization=2'] : [],
  install: true,
  install_tag: 'library',
)
