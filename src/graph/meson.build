graph_deps = [base_dep]
graph_dep = declare_dependency(
  link_with: static_library(
    'graph',
    'annotation.cpp',
    'cutting.cpp',
    'dependency_graph.cpp',
    'dependency_search.cpp',
    'drawing.cpp',
    dependencies: graph_deps,
  ),
  dependencies: graph_deps,
)
