protocol_code = []
foreach schema : ['inference.proto', 'model_config.proto']
  protocol_code += custom_target(
    input: schema,
    output: ['@BASENAME@.pb.cc', '@BASENAME@.pb.h'],
    command: [find_program('protoc'), '--proto_path=@CURRENT_SOURCE_DIR@', '--cpp_out=@OUTDIR@', '@INPUT@'],
  )
endforeach

# The text format of config.pbtxt needs the whole of protobuf, which gRPC brings along anyway.
full_protobuf = dependency('protobuf', include_type: 'system')
serve_deps = [rondel_dep, net_dep, protocol_dep, grpc, hiredis, full_protobuf, spdlog, zlib]
serve_dep = declare_dependency(
  link_with: static_library(
    'serve',
    protocol_code,
    'admission_control.cpp',
    'batch.cpp',
    'grpc_messages.cpp',
    'grpc_server.cpp',
    'http_api.cpp',
    'http_route.cpp',
    'log.cpp',
    'metrics.cpp',
    'model_config.cpp',
    'model_files.cpp',
    'model_version.cpp',
    'redis.cpp',
    'reports.cpp',
    'repository.cpp',
    'request_batcher.cpp',
    'sequence.cpp',
    'sequence_batcher.cpp',
    'sequence_table.cpp',
    'served_model.cpp',
    'server.cpp',
    'service.cpp',
    'signature.cpp',
    'socket_session.cpp',
    'state_store.cpp',
    'stored_record.cpp',
    'version_set.cpp',
    dependencies: serve_deps,
    override_options: serving_optimization,
  ),
  dependencies: serve_deps,
)
