ir_deps = [graph_dep, zlib]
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
