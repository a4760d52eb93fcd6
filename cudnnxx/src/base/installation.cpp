#include "base/installation.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <span>
#include <vector>

#include <cudnnxx/detail/nvrtc.hpp>
#include <cudnnxx/version.hpp>

namespace cudnnxx {

namespace {

struct Known {
  const char* name;
  /// An exported integer that holds the version, a byte for each part.
  const char* version_symbol;
};

constexpr std::array<Known, 7> sublibraries{{
    {"libcudnn_graph", "cudnn_graph_version"},
    {"libcudnn_ops", "cudnn_ops_infer_version"},
    {"libcudnn_cnn", nullptr},
    {"libcudnn_adv", "cudnn_adv_infer_version"},
    {"libcudnn_heuristic", nullptr},
    {"libcudnn_engines_precompiled", nullptr},
    {"libcudnn_engines_runtime_compiled", nullptr},
}};
/// The leading ones, which making descriptors needs.
constexpr std::size_t essential = 3;

std::filesystem::path path_of(void* library) {
  const link_map* map = nullptr;
  if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) return {};
  std::error_code ignored;
  return std::filesystem::canonical(map->l_name, ignored);
}

/// The folders in which the loader looks on behalf of cuDNN's main library, in order. Builds of cuDNN differ in
/// whether their own folder comes before LD_LIBRARY_PATH.
std::vector<std::filesystem::path> search_path() {
  void* cudnn = dlopen("libcudnn.so.9", RTLD_LAZY | RTLD_NOLOAD);
  Dl_serinfo size{};
  if (cudnn == nullptr || dlinfo(cudnn, RTLD_DI_SERINFOSIZE, &size) != 0) return {};
  // The list runs on past the end of its struct.
  std::vector<Dl_serinfo> list((size.dls_size / sizeof(Dl_serinfo)) + 1, size);
  if (dlinfo(cudnn, RTLD_DI_SERINFO, list.data()) != 0) return {};
  std::vector<std::filesystem::path> folders;
  for (const Dl_serpath& entry : std::span{&list[0].dls_serpath[0], size.dls_cnt}) folders.emplace_back(entry.dls_name);
  return folders;
}

/// Finds what cuDNN would, which tries the most specific name first. Libraries stay loaded, as they do when cuDNN loads
/// them.
void* load(const char* name, const Version& version) {
  const std::vector<std::filesystem::path> folders = search_path();
  for (const std::string& suffix :
       {version.to_string(), fmt::format("{}.{}", version.major, version.minor), std::to_string(version.major)}) {
    const std::string file = fmt::format("{}.so.{}", name, suffix);
    if (void* library = dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD)) return library;
    for (const std::filesystem::path& folder : folders) {
      if (void* library = dlopen((folder / file).c_str(), RTLD_LAZY)) return library;
    }
    if (void* library = dlopen(file.c_str(), RTLD_LAZY)) return library;
  }
  return nullptr;
}

std::optional<Version> version_of(void* library, const Known& known, const std::string& path) {
  if (known.version_symbol != nullptr) {
    if (const auto* packed = static_cast<const int*>(dlsym(library, known.version_symbol))) {
      return Version{*packed >> 16, (*packed >> 8) & 0xff, *packed & 0xff};
    }
  }
  Version version;
  const std::size_t suffix = path.rfind(".so.");
  if (suffix == std::string::npos ||
      std::sscanf(path.c_str() + suffix, ".so.%d.%d.%d", &version.major, &version.minor, &version.patch) != 3) {
    return std::nullopt;
  }
  return version;
}

Sublibrary inspect(const Known& known) {
  const Version expected = loaded_cudnn_version();
  void* library = load(known.name, expected);
  if (library == nullptr) return {.name = known.name, .problem = fmt::format("does not load: {}", dlerror())};
  Sublibrary found{.name = known.name, .path = path_of(library)};
  found.version = version_of(library, known, found.path);
  if (found.version && *found.version != expected) {
    found.problem = fmt::format("is version {}, but libcudnn is {}", *found.version, expected);
  }
  return found;
}

}  // namespace

std::string Version::to_string() const { return fmt::format("{}.{}.{}", major, minor, patch); }

Version loaded_cudnn_version() noexcept { return Version::from_cudnn(cudnnGetVersion()); }

std::vector<Sublibrary> inspect_sublibraries() {
  std::vector<Sublibrary> found(sublibraries.size());
  std::ranges::transform(sublibraries, found.begin(), inspect);
  return found;
}

std::string detail::describe_installation() {
  std::string text =
      fmt::format("compiled against cuDNN {}, loaded {}", compiled_cudnn_version, loaded_cudnn_version());
  for (const Sublibrary& library : inspect_sublibraries()) {
    text += fmt::format("\n  {} {}", library.name, library.path);
    if (!library.problem.empty()) text += " " + library.problem;
  }
  return text + "\nPut the folder of one complete cuDNN 9 first in LD_LIBRARY_PATH.";
}

void detail::require_installation() {
  static const bool sound = std::ranges::all_of(std::span{sublibraries}.first(essential),
                                                [](const Known& known) { return inspect(known).problem.empty(); });
  load_nvrtc();
  if (!sound) {
    throw Error{"cuDNN's installation is broken: " + describe_installation(), CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED,
                Location::current()};
  }
}

}  // namespace cudnnxx
