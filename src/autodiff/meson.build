autodiff_deps = [passes_dep]
autodiff_dep = declare_dependency(
  link_with: static_library(
    'autodiff',
    'cut_into_segments.cpp',
    'differentiate.cpp',
    'differentiate_net.cpp',
    dependencies: autodiff_deps,
  ),
  dependencies: autodiff_deps,
)
