base_deps = [declare_dependency(include_directories: [public_headers, private_headers]), fmt]
base_dep = declare_dependency(
  link_with: static_library(
    'base',
    'fail.cpp',
    'half.cpp',
    'interruption.cpp',
    'limit_checks.cpp',
    'memory.cpp',
    'sequence_layout.cpp',
    'string_elements.cpp',
    'tensor.cpp',
    'tensor_info.cpp',
    'tensor_type.cpp',
    'weight_arena.cpp',
    'weight_store.cpp',
    dependencies: base_deps,
  ),
  dependencies: base_deps,
)
