foreach source, extra : {
  'backend.cpp': [boost, threads],
  'custom_cell.cpp': [],
  'find_speech.cpp': [dependency('sndfile')],
  'with_cmake/many_streams.cpp': [],
}
  executable(
    source.split('/')[-1].split('.')[0],
    source,
    dependencies: [rondel_dep, extra],
    override_options: ['optimization=0'],
  )
endforeach
