libcsv = cpp.find_library('csv', has_headers: 'csv.h')
table_reader_sources = files(
  'cell_grid.cpp',
  'cell_kinds.cpp',
  'csv_reader.cpp',
  'table_columns.cpp',
  'table_outline.cpp',
)

rondel_command = executable(
  'rondel',
  'array_files.cpp',
  'audio.cpp',
  'audio_ends.cpp',
  'audio_writer.cpp',
  'bench_command.cpp',
  'bench_json.cpp',
  'bench_plot.cpp',
  'bench_results.cpp',
  'bench_table.cpp',
  'calibrate_command.cpp',
  'csv_writer.cpp',
  'input_files.cpp',
  'inspect_command.cpp',
  'main.cpp',
  'model_summary.cpp',
  'npy.cpp',
  'output_files.cpp',
  'pieces.cpp',
  'run_chunks.cpp',
  'run_command.cpp',
  'run_frames.cpp',
  'run_whole.cpp',
  'sample_feeds.cpp',
  'sample_rate.cpp',
  'serve_command.cpp',
  'signal_layout.cpp',
  'stress_command.cpp',
  'stress_report.cpp',
  'text_files.cpp',
  table_reader_sources,
  dependencies: [
    rondel_dep,
    stress_dep,
    fmt,
    dependency('CLI11', include_type: 'system'),
    libcsv,
    dependency('libmpg123', include_type: 'system'),
    dependency('libzip', include_type: 'system'),
    dependency('nlohmann_json', include_type: 'system'),
    dependency('sndfile', include_type: 'system'),
    dependency('soxr', include_type: 'system'),
  ],
  # Its time goes into the library, and its parsers of flags and JSON are slow to optimise.
  override_options: get_option('optimization') == '3' ? ['optimization=1'] : [],
  install: true,
)

if serving
  # A request is made on one thread and freed on another, which costs glibc's allocator about 5 us.
  mimalloc = get_option('b_sanitize') == 'none' ? cpp.find_library('mimalloc', required: false) : []
  rondel_serve = executable(
    'rondel-serve',
    'serve_main.cpp',
    dependencies: [mimalloc, serve_dep, dependency('CLI11', include_type: 'system')],
    # Not less: the linker gives this unit's copies of std::string's functions to all the others.
    override_options: get_option('optimization') == '3' ? ['optimization=1'] : [],
    install: true,
  )
endif
