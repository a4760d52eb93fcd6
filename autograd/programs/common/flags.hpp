// What the programs' command lines have in common.
#pragma once

#include <CLI/CLI.hpp>
#include <autograd/device.hpp>
#include <autograd/error.hpp>
#include <charconv>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <string>
#include <system_error>

#include "network.hpp"

namespace programs {

/// CLI11 alone would take -1 for an unsigned number, and 010 for 8.
inline CLI::Validator whole_number(std::uint64_t least, std::uint64_t most) {
  const auto check = [=](std::string& text) {
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc{} || end != text.data() + text.size() || value < least || value > most) {
      return fmt::format("expected a whole number from {} to {}, got '{}'", least, most, text);
    }
    text = std::to_string(value);
    return std::string{};
  };
  return {check, ""};
}

/// A flag that takes a number from `least` to `most`.
template <class Target>
void add_number(CLI::App& app, const char* flag, Target& target, std::uint64_t least, std::uint64_t most,
                const std::string& help) {
  app.add_option(flag, target, help)->type_name("N")->transform(whole_number(least, most));
}

/// A flag that takes a path; `kind` is "DIR" or "FILE".
template <class Target>
CLI::Option* add_path(CLI::App& app, const char* flag, Target& target, const std::string& kind,
                      const std::string& help) {
  const auto check = [kind](const std::string& path) {
    return path.empty() ? fmt::format("expected a {}, got ''", kind == "DIR" ? "folder" : "file") : "";
  };
  return app.add_option(flag, target, help)->type_name(kind)->check(check);
}

/// --weights, which also takes the folder of a run or of a download.
template <class Target>
CLI::Option* add_weights(CLI::App& app, Target& target, const std::string& help) {
  const auto into_folder = [](const std::string& path) {
    std::error_code ignored;
    const bool is_folder = std::filesystem::is_directory(path, ignored);
    return is_folder ? (std::filesystem::path{path} / "model.safetensors").string() : path;
  };
  return add_path(app, "--weights", target, "FILE", help)->transform(into_folder);
}

inline void add_device(CLI::App& app, std::string& target) {
  const auto check = [](const std::string& name) {
    try {
      if (name != "auto") autograd::Device{name};
      return std::string{};
    } catch (const autograd::InvalidArgument&) {
      return fmt::format("expected auto, cpu, cuda or cuda:N, got '{}'", name);
    }
  };
  app.add_option("--device", target, "auto, cpu, cuda or cuda:N [auto: a GPU if there is one]")
      ->type_name("NAME")
      ->check(check);
}

inline void add_model(CLI::App& app, std::optional<std::string>& target, std::string_view by_default) {
  const auto check = [](const std::string& name) {
    return is_model(name) ? "" : fmt::format("expected one of {}, got '{}'", model_names(), name);
  };
  app.add_option("--model", target, fmt::format("{} [{}]", model_names(), by_default))->type_name("NAME")->check(check);
}

/// Parses the flags and calls `body`. Returns its status; 2 for a bad flag; and 1, with a message, if it throws.
template <class Body>
int run_program(CLI::App& app, int argc, char** argv, const Body& body) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    app.set_version_flag("--version", app.get_name() + " " PROGRAMS_VERSION, "Print the version and exit");
    app.parse(argc, argv);
    return body();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}: {}\n", app.get_name(), error.what());
    return 1;
  }
}

}  // namespace programs
