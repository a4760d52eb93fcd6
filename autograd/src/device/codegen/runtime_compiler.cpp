#include "device/codegen/runtime_compiler.hpp"

#include <array>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <sstream>

#include <cudnnxx/detail/nvrtc.hpp>
#include <cudnnxx/error.hpp>

#include "base/check.hpp"

namespace autograd::detail::gpu {
namespace {

/// What a source can include, by name.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> headers{{
    {
        "#include <prelude>",
#include "prelude.inc"
    },
    {
        "#include <product>",
#include "product.inc"
    },
    {
        "#include <depthwise>",
#include "depthwise.inc"
    },
}};

std::string run_nvrtc(const std::string& source, int capability) try {
  return cudnnxx::detail::compile_cuda(source, capability, false);
} catch (const cudnnxx::Error& error) {
  fail<Error>(
      "compile", "{}{}", error.message(),
      error.status() == CUDNN_STATUS_NOT_SUPPORTED ? "\ncompile(f, {.rewrite = false}) needs no generated kernel" : "");
}

constexpr std::size_t digest_size = 16;

std::string digest(std::string_view bytes) { return fmt::format("{:016x}", std::hash<std::string_view>{}(bytes)); }

// A file is its whole key, the code's digest and the code. One that is cut short, or written by two processes at once,
// fails the comparison and is made again.
std::optional<std::string> read_cached(const std::filesystem::path& file, const std::string& key) {
  std::ostringstream contents;
  contents << std::ifstream{file, std::ios::binary}.rdbuf();
  const std::string bytes = contents.str();
  if (!bytes.starts_with(key) || bytes.size() <= key.size() + digest_size) return std::nullopt;
  std::string code = bytes.substr(key.size() + digest_size);
  if (bytes.compare(key.size(), digest_size, digest(code)) != 0) return std::nullopt;
  return code;
}

}  // namespace

std::string compile_kernel(const std::filesystem::path& folder, int capability, std::string source) {
  for (const auto& [directive, text] : headers) {
    if (const std::size_t at = source.find(directive); at != std::string::npos)
      source.replace(at, directive.size(), text);
  }
  if (folder.empty()) return run_nvrtc(source, capability);
  const std::string key = fmt::format("NVRTC {} for sm_{}\n{}", cudnnxx::detail::nvrtc_version(), capability, source);
  const std::filesystem::path file = folder / digest(key);
  if (std::optional<std::string> code = read_cached(file, key)) return std::move(*code);

  std::string code = run_nvrtc(source, capability);
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  std::ofstream{file, std::ios::binary} << key << digest(code) << code;
  return code;
}

std::filesystem::path kernel_cache_folder() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::filesystem::path{value != nullptr ? value : ""};
  };
  if (std::getenv("CUDNNXX_CACHE_DIR") != nullptr) {
    const std::filesystem::path chosen = variable("CUDNNXX_CACHE_DIR");
    return chosen.empty() ? chosen : chosen / "kernels";
  }
  if (const auto caches = variable("XDG_CACHE_HOME"); !caches.empty()) return caches / "cudnnxx/kernels";
  const std::filesystem::path home = variable("HOME");
  return home.empty() ? home : home / ".cache/cudnnxx/kernels";
}

}  // namespace autograd::detail::gpu
