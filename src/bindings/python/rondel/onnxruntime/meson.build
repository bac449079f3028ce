stand_in_files = ['__init__.py', '__main__.py', '_binding.py', '_hand_over.py', '_install.py']
stand_in_files += ['_options.py', '_real.py', '_routing.py', '_session.py', '_values.py']
python.install_sources(stand_in_files, subdir: 'rondel/onnxruntime')
foreach name : stand_in_files
  configure_file(input: name, output: name, copy: true)
endforeach

subdir('capi')
subdir('redirect')
