executable('find_speech', 'find_speech.cpp', dependencies: [rondel_dep, dependency('sndfile')])
executable('custom_cell', 'custom_cell.cpp', dependencies: rondel_dep)
executable('backend', 'backend.cpp', dependencies: [rondel_dep, boost, threads])
executable('many_streams', 'with_cmake/many_streams.cpp', dependencies: rondel_dep)
