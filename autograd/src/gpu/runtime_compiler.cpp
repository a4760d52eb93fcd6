#include "gpu/runtime_compiler.hpp"

#include <nvrtc.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <optional>
#include <sstream>

#include "core/check.hpp"

namespace autograd::detail::gpu {
namespace {

void check(nvrtcResult status) {
  require<Error>(status == NVRTC_SUCCESS, "compile", "NVRTC failed: {}", nvrtcGetErrorString(status));
}

std::string run_nvrtc(const std::string& source, int capability) {
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, source.c_str(), "formula.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner{&program, nvrtcDestroyProgram};
  const auto read = [&](auto get_size, auto get) {
    std::size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    check(get(program, bytes.data()));
    return bytes;
  };

  const std::string architecture = fmt::format("--gpu-architecture=sm_{}", capability);
  const std::array options{architecture.c_str(), "--std=c++20", "--device-as-default-execution-space"};
  const nvrtcResult status = nvrtcCompileProgram(program, options.size(), options.data());
  if (status != NVRTC_SUCCESS) {
    fail<Error>("compile",
                "NVRTC could not build a fused kernel ({}); compile(f, {{.rewrite = false}}) needs none:\n{}",
                nvrtcGetErrorString(status), read(nvrtcGetProgramLogSize, nvrtcGetProgramLog).c_str());
  }
  return read(nvrtcGetCUBINSize, nvrtcGetCUBIN);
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

std::string compile_kernel(const std::string& source, int capability, const std::filesystem::path& folder) {
  if (folder.empty()) return run_nvrtc(source, capability);
  int major = 0;
  int minor = 0;
  check(nvrtcVersion(&major, &minor));
  const std::string key = fmt::format("NVRTC {}.{} for sm_{}\n{}", major, minor, capability, source);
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
