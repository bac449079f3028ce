graph_deps = [base_dep]
graph_dep = declare_dependency(
  link_with: static_library(
    'graph',
    'dependency_graph.cpp',
    'element_codes.cpp',
    'graph.cpp',
    dependencies: graph_deps,
  ),
  dependencies: graph_deps,
)
