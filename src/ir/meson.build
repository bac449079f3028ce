# Every file's CRC-32 is taken as it loads, and libdeflate's is several times as fast as zlib's.
ir_deps = [graph_dep, dependency('libdeflate', include_type: 'system')]
ir_dep = declare_dependency(
  link_with: static_library(
    'ir',
    'dim.cpp',
    'element_codes.cpp',
    'lengths.cpp',
    'polynomial.cpp',
    'fingerprint.cpp',
    'graph.cpp',
    'model.cpp',
    'random_keys.cpp',
    dependencies: ir_deps,
  ),
  dependencies: ir_deps,
)
