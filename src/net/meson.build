# All of Asio, Beast and OpenSSL is compiled here, behind headers that show none of it.
net_deps = [fmt, boost, threads, openssl]
net_dep = declare_dependency(
  link_with: static_library(
    'net',
    'blocking_connection.cpp',
    'channel.cpp',
    'http_client.cpp',
    'http_server.cpp',
    'url.cpp',
    'web_socket.cpp',
    include_directories: [public_headers, private_headers],
    dependencies: net_deps,
    override_options: serving_optimization,
  ),
  include_directories: [public_headers, private_headers],
  dependencies: net_deps,
)
