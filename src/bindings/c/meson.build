c_api_deps = [session_dep]
c_api_dep = declare_dependency(
  link_with: static_library(
    'c_api',
    'c_api.cpp',
    dependencies: c_api_deps,
  ),
  dependencies: c_api_deps,
)
