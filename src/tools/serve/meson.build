inference_code = custom_target(
  input: 'inference.proto',
  output: ['inference.pb.cc', 'inference.pb.h'],
  command: [find_program('protoc'), '--proto_path=@CURRENT_SOURCE_DIR@', '--cpp_out=@OUTDIR@', '@INPUT@'],
)

serve_deps = [rondel_dep, net_dep, protocol_dep, grpc, hiredis, protobuf, zlib]
serve_dep = declare_dependency(
  link_with: static_library(
    'serve',
    inference_code,
    'grpc_messages.cpp',
    'grpc_server.cpp',
    'http_api.cpp',
    'json_reports.cpp',
    'metrics.cpp',
    'route.cpp',
    'batcher.cpp',
    'ledger.cpp',
    'redis.cpp',
    'round.cpp',
    'sequence.cpp',
    'state_store.cpp',
    'model_files.cpp',
    'repository.cpp',
    'served_model.cpp',
    'server.cpp',
    'service.cpp',
    dependencies: serve_deps,
    override_options: serving_optimization,
  ),
  dependencies: serve_deps,
)
