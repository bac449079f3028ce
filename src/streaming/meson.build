streaming_deps = [model_dep]
streaming_dep = declare_dependency(
  link_with: static_library(
    'streaming',
    'data_flow.cpp',
    'follow_primitives.cpp',
    'length_uses.cpp',
    'many_streams.cpp',
    'state_pairs.cpp',
    'sequence_model.cpp',
    'streaming_rules.cpp',
    'time_rules.cpp',
    'time_trace.cpp',
    dependencies: streaming_deps,
  ),
  dependencies: streaming_deps,
)
