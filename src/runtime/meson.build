runtime_deps = [model_dep, cuda_dep]
runtime_dep = declare_dependency(
  link_with: static_library(
    'runtime',
    'compile_node.cpp',
    'engine.cpp',
    'feeds.cpp',
    'flat_net.cpp',
    'fuse_maps.cpp',
    'memory_plan.cpp',
    'options.cpp',
    'plan.cpp',
    'profile.cpp',
    'program.cpp',
    'recorder.cpp',
    'report.cpp',
    'session.cpp',
    'simulation.cpp',
    'strategy.cpp',
    'stream.cpp',
    dependencies: runtime_deps,
  ),
  dependencies: runtime_deps,
)
