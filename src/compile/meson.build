compile_deps = [autodiff_dep, streaming_dep]
compile_dep = declare_dependency(
  link_with: static_library(
    'compile',
    'flat_net.cpp',
    'fuse_maps.cpp',
    'fuse_projections.cpp',
    'memory_plan.cpp',
    'net_compiler.cpp',
    'plan.cpp',
    'plan_cache.cpp',
    'plan_runner.cpp',
    'planner.cpp',
    'program.cpp',
    'recorder.cpp',
    'report.cpp',
    'simulation.cpp',
    'strategy.cpp',
    dependencies: compile_deps,
  ),
  dependencies: compile_deps,
)
