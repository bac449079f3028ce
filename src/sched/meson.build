sched_deps = [base_dep, boost, threads]
sched_dep = declare_dependency(
  link_with: static_library(
    'sched',
    'chains.cpp',
    'completions.cpp',
    'cpu_count.cpp',
    'descriptor.cpp',
    'gang.cpp',
    'hazards.cpp',
    'partition.cpp',
    'pool.cpp',
    'schedule.cpp',
    'serial_executor.cpp',
    'stages.cpp',
    'threaded_executor.cpp',
    dependencies: sched_deps,
  ),
  dependencies: sched_deps,
)
