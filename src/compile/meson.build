compile_deps = [autodiff_dep, streaming_dep]
compile_dep = declare_dependency(
  link_with: static_library(
    'compile',
    'compile_node.cpp',
    'flat_net.cpp',
    'fuse_maps.cpp',
    'loop_runner.cpp',
    'memory_plan.cpp',
    'plan.cpp',
    'program.cpp',
    'recorder.cpp',
    'report.cpp',
    'simulation.cpp',
    'strategy.cpp',
    dependencies: compile_deps,
  ),
  dependencies: compile_deps,
)
