// What `rondel serve` becomes. It exits 0 when told to stop, 1 if it cannot start, and 2 for bad
// usage.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <fstream>

#include "device_options.h"
#include "limit_flags.h"
#include "net/url.h"
#include "tools/serve/server.h"

namespace {

using rondel::serve::Options;
using rondel::serve::Seconds;
using Words = std::vector<std::string>;

std::pair<std::string, std::string> halves_of(const std::string& flag, const std::string& word) {
  const std::size_t equals = word.find('=');
  if (equals == std::string::npos) throw CLI::ValidationError(flag, "expected a = in " + word);
  return {word.substr(0, equals), word.substr(equals + 1)};
}

void add_model_flags(CLI::App& app, Options& options) {
  const auto add_list = [&](const char* flag, const char* form, const char* help,
                            const std::function<void(const std::string&)>& take) {
    const auto take_all = [take](const Words& words) { std::ranges::for_each(words, take); };
    app.add_option_function<Words>(flag, take_all, help)->type_name(form)->allow_extra_args(false);
  };
  app.add_option_function<Words>(
         "MODEL", [&](const Words& words) { options.models.assign(words.begin(), words.end()); },
         "An ONNX file, a model's folder, or a repository of them")
      ->required();
  add_list("--state", "INPUT=OUTPUT", "A state and what feeds it, or none (default: infer)",
           [&](const std::string& word) {
             options.whole_sequences |= word == "none";
             if (word != "none") options.states.insert(halves_of("--state", word));
           });
  add_list("--time-axis", "INPUT=AXIS", "For a model of whole sequences (default: infer)",
           [&](const std::string& word) {
             const auto [input, digits] = halves_of("--time-axis", word);
             const auto axis = rondel::net::whole_number<std::int64_t>(digits);
             if (!axis) throw CLI::ValidationError("--time-axis", "expected a number in " + word);
             options.time_axes[input] = *axis;
           });
  app.add_flag("--allow-load", options.allow_load, "Let clients load and unload these models");
  app.add_option("--threads", options.session.threads, "The most for one batch (default: all)");
  app.add_option("--precision", options.session.precision, "Of the weights (default: fp32)")
      ->check(CLI::IsMember({"fp32", "f16", "bf16", "int8"}));
  rondel::cli::add_device_options(app, options.session);
}

void add_network_flags(CLI::App& app, Options& options) {
  const auto add_port = [&](const char* flag, std::optional<std::uint16_t>& port,
                            const char* help) {
    app.add_option_function<int>(
           flag, [&port](int number) { port = number; }, help)
        ->check(CLI::Range(0, 65535));
  };
  app.add_option("--host", options.listening.host, "The IP address to listen on")
      ->transform([](const std::string& host) { return host == "localhost" ? "127.0.0.1" : host; })
      ->capture_default_str();
  add_port("--http-port", options.http_port, "0 takes a free one (default: 8000)");
  add_port("--grpc-port", options.grpc_port, "0 takes a free one (default: 8001)");
  CLI::Option* certificate =
      app.add_option("--tls-cert", options.listening.certificate_file, "A PEM certificate chain")
          ->check(CLI::ExistingFile);
  certificate->needs(app.add_option("--tls-key", options.listening.key_file, "And its PEM key")
                         ->check(CLI::ExistingFile)
                         ->needs(certificate));
  const auto read_token = [&](const std::string& path) {
    std::ifstream file(path);
    std::string& token = options.token;
    file >> token;
    if (token.starts_with("\xEF\xBB\xBF")) token.erase(0, 3);
    const auto is_printable = [](char c) { return c > ' ' && c <= '~'; };
    if (std::string more;
        token.empty() || file >> more || !std::ranges::all_of(token, is_printable))
      throw CLI::ValidationError("--token-file", "expected one word of ASCII in " + path);
  };
  app.add_option_function<std::string>("--token-file", read_token, "Require this bearer token")
      ->check(CLI::ExistingFile);
  app.add_option("--state-store", options.state_store, "Keep sequences in redis://HOST:PORT")
      ->type_name("URL")
      ->envname("RONDEL_STATE_STORE");
  app.add_option("--store-ca", options.store_authority_file,
                 "PEM certificates to trust for rediss://, in place of the system's")
      ->check(CLI::ExistingFile);
  app.add_option("--allow-origin", options.allowed_origins,
                 "Let pages from this origin, or * for any, open WebSockets")
      ->type_name("ORIGIN")
      ->allow_extra_args(false);
}

void add_log_flags(CLI::App& app, rondel::serve::LogOptions& options) {
  static const Words levels{"debug", "info", "warning", "error"};  // In the order of LogLevel.
  const auto set_level = [&](const std::string& level) {
    options.level =
        static_cast<rondel::serve::LogLevel>(std::ranges::find(levels, level) - levels.begin());
  };
  app.add_option_function<std::string>("--log-level", set_level, "The least to log (default: info)")
      ->check(CLI::IsMember(levels));
  app.add_option_function<std::string>(
         "--log-format", [&](const std::string& format) { options.is_json = format == "json"; },
         "Of each line (default: text)")
      ->check(CLI::IsMember({"text", "json"}));
}

void add_serving_limits(CLI::App& app, Options& options) {
  const auto add = [&](const char* flag, std::int64_t& field, const char* help) {
    return app.add_option(flag, field, help)
        ->capture_default_str()
        ->check(
            CLI::Range(std::int64_t{1}, std::numeric_limits<std::int64_t>::max()).description(""))
        ->group("Limits");
  };
  const auto add_time = [&](const char* flag, Seconds& field, const char* help) {
    const auto set = [&field, flag](double seconds) {
      if (!(seconds >= 0.001 && seconds <= rondel::serve::kLongestTimeout.count()))
        throw CLI::ValidationError(flag, "expected 0.001 to 1000000 seconds");
      field = Seconds(seconds);
    };
    app.add_option_function<double>(flag, set, help)
        ->type_name("SECONDS")
        ->default_str(std::to_string(static_cast<int>(field.count())))
        ->group("Limits");
  };
  add("--max-body-bytes", options.listening.max_body_bytes, "A request's body or message")
      ->transform(CLI::AsSizeValue(true))
      ->check(CLI::Range(std::int64_t{1}, std::int64_t{std::numeric_limits<int>::max()}));
  add("--max-connections", options.listening.max_connections, "Over HTTP, and calls over gRPC");
  add("--max-sequences", options.max_sequences, "Open sequences of a model");
  add("--max-queue", options.max_queue, "Unanswered requests of a model");
  add("--max-queue-bytes", options.max_queue_bytes, "Their inputs")
      ->transform(CLI::AsSizeValue(true));
  add("--max-batch", options.max_batch, "Requests in one call of a model");
  add_time("--client-timeout", options.listening.client_timeout,
           "To send a request, or to take its answer");
  add_time("--idle-timeout", options.listening.idle_timeout, "Between a connection's requests");
  add_time("--sequence-timeout", options.sequence_timeout, "Between a sequence's requests");
  add_time("--store-timeout", options.store_timeout, "For the state store to answer");
  rondel::cli::add_limit_flags(app, options.session.limits);
}

int run_app(int argc, char** argv) {
  CLI::App app("Serves models and their sequences over the Open Inference protocol.",
               "rondel serve");
  Options options;
  add_model_flags(app, options);
  add_network_flags(app, options);
  add_log_flags(app, options.log);
  add_serving_limits(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return rondel::serve::run_server(options) ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run_app(argc, argv);
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "rondel: %s\n", error.what());
    return 1;
  }
}
