executable('find_speech', 'find_speech.cpp', dependencies: [rondel_dep, dependency('sndfile')])
