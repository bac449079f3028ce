passes_deps = [ops_dep]
passes_dep = declare_dependency(
  link_with: static_library(
    'passes',
    'fold_batch_norm.cpp',
    'fold_constants.cpp',
    'fuse_epilogues.cpp',
    'fuse_quantised.cpp',
    'hoist_invariants.cpp',
    'merge_step_nets.cpp',
    'passes.cpp',
    'simplify_loops.cpp',
    dependencies: passes_deps,
  ),
  dependencies: passes_deps,
)
