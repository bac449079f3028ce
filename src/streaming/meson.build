streaming_deps = [model_dep]
streaming_dep = declare_dependency(
  link_with: static_library(
    'streaming',
    'many_streams.cpp',
    'sequence_model.cpp',
    'streaming_rules.cpp',
    'time_rules.cpp',
    'time_trace.cpp',
    dependencies: streaming_deps,
  ),
  dependencies: streaming_deps,
)
