python.install_sources('onnxruntime.py', subdir: 'rondel/onnxruntime/redirect')
configure_file(input: 'onnxruntime.py', output: 'onnxruntime.py', copy: true)
