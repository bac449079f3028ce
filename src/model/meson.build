model_deps = [onnx_dep, passes_dep]
model_dep = declare_dependency(
  link_with: static_library(
    'model',
    'backend_cut.cpp',
    'builder.cpp',
    'compose.cpp',
    'data_flow.cpp',
    'draft.cpp',
    'linked_net.cpp',
    'model.cpp',
    'narrowable.cpp',
    'nodes.cpp',
    'placement.cpp',
    'precisions.cpp',
    'random_keys.cpp',
    'trainable.cpp',
    'weights.cpp',
    dependencies: model_deps,
  ),
  dependencies: model_deps,
)
