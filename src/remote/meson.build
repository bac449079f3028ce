remote_deps = serving ? [net_dep, protocol_dep] : []
remote_dep = declare_dependency(
  link_with: static_library(
    'remote',
    serving ? ['boundary.cpp', 'remote.cpp', 'rows.cpp'] : 'no_remote.cpp',
    include_directories: public_headers,
    dependencies: remote_deps,
    override_options: serving_optimization,
  ),
  dependencies: remote_deps,
)
