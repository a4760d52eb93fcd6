#include "device/codegen/runtime_compiler.hpp"

#include <array>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <sstream>
#include <utility>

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

/// Each header stands where it is first included.
std::string with_headers(std::string source) {
  for (auto [directive, text] : headers) {
    for (std::size_t at = 0; (at = source.find(directive, at)) != std::string::npos;)
      source.replace(at, directive.size(), std::exchange(text, {}));
  }
  return source;
}

std::string run_nvrtc(const std::string& source, int capability) try {
  return cudnnxx::detail::compile_cuda(with_headers(source), capability, false);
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

std::vector<std::string> compile_kernels(const std::filesystem::path& folder, int capability,
                                         const std::vector<std::string>& sources) {
  std::vector<std::string> keys;
  std::vector<std::string> codes;
  std::string missing;
  for (const std::string& source : sources) {
    keys.push_back(
        fmt::format("NVRTC {} for sm_{}\n{}", cudnnxx::detail::nvrtc_version(), capability, with_headers(source)));
    codes.push_back(folder.empty() ? "" : read_cached(folder / digest(keys.back()), keys.back()).value_or(""));
    if (codes.back().empty()) missing += source;
  }
  if (missing.empty()) return codes;
  const std::string code = run_nvrtc(missing, capability);
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  for (std::size_t k = 0; k < codes.size(); ++k) {
    if (!codes[k].empty()) continue;
    codes[k] = code;
    if (!folder.empty()) std::ofstream{folder / digest(keys[k]), std::ios::binary} << keys[k] << digest(code) << code;
  }
  return codes;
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
