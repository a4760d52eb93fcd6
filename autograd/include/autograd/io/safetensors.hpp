#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "autograd/state_dict.hpp"

namespace autograd {

/// Text that a file keeps beside its tensors, in UTF-8.
using Metadata = std::map<std::string, std::string, std::less<>>;

/// Writes a safetensors file. Whatever happens, `path` holds either its old contents or all of the new ones. The key
/// "format" is added to the metadata, as "pt", unless it is given. Throws FileError.
void save(const StateDict& tensors, const std::filesystem::path& path, const Metadata& metadata = {});

/// Maps a safetensors file into memory as CPU tensors, which are read from the disk as they are used. Changing one
/// leaves the file alone. While they live, the file may be removed or replaced, as `save` does, but not written into.
/// Throws FileError, which says what is wrong with the file.
[[nodiscard]] StateDict load(const std::filesystem::path& path);

/// All that a safetensors file holds.
struct TensorFile {
  StateDict tensors;
  Metadata metadata;
};

/// `load`, with the file's metadata.
[[nodiscard]] TensorFile load_with_metadata(const std::filesystem::path& path);

}  // namespace autograd
