runtime_deps = [model_dep]
runtime_dep = declare_dependency(
  link_with: static_library(
    'runtime',
    'compile_node.cpp',
    'engine.cpp',
    'feeds.cpp',
    'flat_net.cpp',
    'loop_runner.cpp',
    'memory_plan.cpp',
    'options.cpp',
    'plan.cpp',
    'program.cpp',
    'report.cpp',
    'session.cpp',
    'strategy.cpp',
    'stream.cpp',
    dependencies: runtime_deps,
  ),
  dependencies: runtime_deps,
)
