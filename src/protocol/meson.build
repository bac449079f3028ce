ignorelist = '-fsanitize-ignorelist=' + meson.current_source_dir() / 'ubsan_ignore.txt'
protocol_dep = declare_dependency(
  link_with: static_library(
    'protocol',
    'json_document.cpp',
    'messages.cpp',
    'read_body.cpp',
    'refusal.cpp',
    'write_body.cpp',
    cpp_args: get_option('b_sanitize') == 'none' ? [] : cpp.get_supported_arguments(ignorelist),
    include_directories: [public_headers, private_headers],
    dependencies: [fmt, rapidjson],
    override_options: serving_optimization,
  ),
  include_directories: [public_headers, private_headers],
  dependencies: [fmt, rapidjson],
)
