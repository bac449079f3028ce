subdir('ops')

protobuf = dependency('protobuf-lite', include_type: 'system')

# The schema is compiled under a package name of its own, so that a process can also hold the copies
# in onnx, onnxruntime and torch.
schema = custom_target(
  input: [get_option('onnx_schema'), 'later_fields.proto'],
  output: 'rondel_onnx.proto',
  command: [find_program('sed'), 's/^package onnx;/package rondel_onnx;/', '@INPUT@'],
  capture: true,
)
schema_code = custom_target(
  input: schema,
  output: ['rondel_onnx.pb.cc', 'rondel_onnx.pb.h'],
  command: [find_program('protoc'), '--proto_path=@OUTDIR@', '--cpp_out=@OUTDIR@', '@INPUT@'],
)

onnx_deps = [ops_dep, protobuf]
onnx_dep = declare_dependency(
  link_with: static_library(
    'onnx',
    'file_fingerprint.cpp',
    'file_reader.cpp',
    'functions.cpp',
    'external_files.cpp',
    'infer_types.cpp',
    'graph_proto.cpp',
    'load.cpp',
    'tensor_proto.cpp',
    'save.cpp',
    'stored_weights.cpp',
    schema_code,
    dependencies: onnx_deps,
  ),
  dependencies: onnx_deps,
)
