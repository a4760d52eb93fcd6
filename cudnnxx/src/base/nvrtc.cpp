// NVRTC is opened at run time, as cuDNN opens it, so a program that compiles nothing builds and runs without it.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>
#include <vector>

#include <cudnnxx/detail/nvrtc.hpp>

#include "base/errors.hpp"

namespace cudnnxx::detail {

namespace {

using Compilation = struct NvrtcProgram*;

std::string nvrtc_file() { return fmt::format("libnvrtc.so.{}", CUDART_VERSION / 1000); }

/// Null if it does not load.
void* nvrtc() {
  static void* const library = dlopen(nvrtc_file().c_str(), RTLD_LAZY);
  return library;
}

/// The arguments must have the very types that the function declares.
template <class Result = int, class... Args>
Result call_nvrtc(const std::string& name, Args... args) {
  if (nvrtc() == nullptr) {
    throw NotSupported{
        fmt::format("compiling a kernel needs {}, which does not load. It comes with the CUDA Toolkit, "
                    "and with pip's nvidia-cuda-nvrtc{}",
                    nvrtc_file(), CUDART_VERSION < 13000 ? "-cu12" : "")};
  }
  return reinterpret_cast<Result (*)(Args...)>(dlsym(nvrtc(), ("nvrtc" + name).c_str()))(args...);
}

void check_nvrtc(int status, std::string_view log = "") {
  if (status == 0) return;
  throw Error{
      fmt::format("NVRTC could not build a kernel ({})\n{}", call_nvrtc<const char*>("GetErrorString", status), log),
      CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED, Location::current()};
}

/// The newest architecture that NVRTC knows and that this one can run the PTX of.
int nearest_known(int architecture) {
  int count = 0;
  check_nvrtc(call_nvrtc("GetNumSupportedArchs", &count));
  std::vector<int> known(count);
  check_nvrtc(call_nvrtc("GetSupportedArchs", known.data()));
  const auto later = std::ranges::upper_bound(known, architecture);
  if (later != known.begin()) return later[-1];
  throw NotSupported{fmt::format("NVRTC {} needs a GPU of compute capability {:.1f} or later, but this one has {:.1f}",
                                 nvrtc_version(), known[0] / 10.0, architecture / 10.0)};
}

}  // namespace

std::string nvrtc_version() {
  int major = 0;
  int minor = 0;
  check_nvrtc(call_nvrtc("Version", &major, &minor));
  return fmt::format("{}.{}", major, minor);
}

void load_nvrtc() {
  [[maybe_unused]] static const bool has_builtins = [] {
    Dl_info found{};
    if (nvrtc() == nullptr || dladdr(dlsym(nvrtc(), "nvrtcVersion"), &found) == 0) return false;
    const auto file =
        std::filesystem::path{found.dli_fname}.replace_filename("libnvrtc-builtins.so." + nvrtc_version());
    return dlopen(file.c_str(), RTLD_LAZY) != nullptr;
  }();
}

std::string compile_cuda(const std::string& source, int architecture, bool is_cached) {
  load_nvrtc();
  const int known = nearest_known(architecture);
  // With the suffix, a kernel may use Hopper's own instructions.
  const std::string target = fmt::format("--gpu-architecture={}_{}{}", known == architecture ? "sm" : "compute", known,
                                         architecture == 90 ? "a" : "");
  // Without the runtime's declarations, a small kernel compiles a quarter faster.
  std::vector options{target.c_str(), "--std=c++20", "--device-as-default-execution-space", "--minimal", "-w"};
  if (!is_cached) options.push_back("--no-cache");

  Compilation program = nullptr;
  const char* const* none = nullptr;
  check_nvrtc(call_nvrtc("CreateProgram", &program, source.c_str(), "generated.cu", 0, none, none));
  const std::shared_ptr<void> owner{nullptr, [&](void*) { call_nvrtc("DestroyProgram", &program); }};
  const auto read = [&](const std::string& what) {
    std::size_t size = 0;
    check_nvrtc(call_nvrtc("Get" + what + "Size", program, &size));
    std::string bytes(size, '\0');
    check_nvrtc(call_nvrtc("Get" + what, program, bytes.data()));
    return bytes;
  };
  if (const int status = call_nvrtc("CompileProgram", program, static_cast<int>(options.size()), options.data())) {
    check_nvrtc(status, read("ProgramLog").c_str());
  }
  return read(known == architecture ? "CUBIN" : "PTX");
}

}  // namespace cudnnxx::detail
