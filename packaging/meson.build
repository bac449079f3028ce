# What `meson install` gives C and C++ programs. The wheel leaves all of it out, by its tags.
exports = custom_target(
  output: 'exports.map',
  command: [find_program('python3'), files('exports.py'), meson.project_source_root() / 'include/rondel'],
  capture: true,
  build_always_stale: true,  # Any header may have changed. The file is rewritten only if one has.
)

whole_library = []
foreach part : [base_dep, sched_dep, graph_dep, ops_dep, model_dep, streaming_dep, compile_dep, session_dep, c_api_dep, remote_dep]
  whole_library += part.as_link_whole()
endforeach

shared_library(
  'rondel',
  dependencies: whole_library,
  link_args: '-Wl,--version-script=' + exports.full_path(),
  link_depends: exports,
  # Before 1.0, a minor release may change the layout of the C++ types.
  soversion: '.'.join(meson.project_version().split('.')[0], meson.project_version().split('.')[1]),
  install: true,
  install_tag: 'library',
)
install_subdir(
  meson.project_source_root() / 'include/rondel',
  install_dir: get_option('includedir'),
  install_tag: 'devel',
)

# Both kinds find the rest from where they lie, so an installation can be moved.
up_to_prefix = ''
foreach folder : get_option('libdir').split('/')
  up_to_prefix += '../'
endforeach
foreach name, folder : {
  'rondel.pc': 'pkgconfig',
  'rondelConfig.cmake': 'cmake/rondel',
  'rondelConfigVersion.cmake': 'cmake/rondel',
}
  configure_file(
    input: name + '.in',
    output: name,
    format: 'cmake@',
    configuration: {
      'VERSION': meson.project_version(),
      'INCLUDE_FROM_LIB': up_to_prefix + get_option('includedir'),
    },
    install_dir: get_option('libdir') / folder,
    install_tag: 'devel',
  )
endforeach
