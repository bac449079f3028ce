foreach name : ['__init__.py', 'onnxruntime_pybind11_state.py']
  python.install_sources(name, subdir: 'rondel/onnxruntime/capi')
  configure_file(input: name, output: name, copy: true)
endforeach
