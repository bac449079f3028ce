# scripts/fuzz builds these with libFuzzer. In any other build they replay the files that they are
# given.
has_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('cpp_args')
cli = '../../src/tools/cli'
fuzz_targets = {
  'arrays': files(cli / 'array_files.cpp', cli / 'npy.cpp'),
  'csv': table_reader_sources,
  'model': has_libfuzzer ? ['model_mutator.cpp', schema_code[1]] : [],
  'snapshot': [],
}
replay = has_libfuzzer ? [] : static_library('replay', 'replay.cpp')
foreach name, sources : fuzz_targets
  executable(
    'fuzz_' + name,
    name + '_target.cpp',
    sources,
    include_directories: [cli, '../../src/onnx'],
    link_whole: replay,
    link_args: has_libfuzzer ? ['-fsanitize=fuzzer'] : [],
    dependencies: [session_dep, libcsv, dependency('libzip', include_type: 'system')],
  )
endforeach
if serving
  executable(
    'fuzz_wire',
    'wire_target.cpp',
    '../../src/net/url.cpp',
    '../../src/tools/serve/http_route.cpp',
    link_whole: replay,
    link_args: has_libfuzzer ? ['-fsanitize=fuzzer'] : [],
    dependencies: [protocol_dep, base_dep],
  )
endif
