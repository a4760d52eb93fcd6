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

/// What to keep of each tensor as it is read. With one that moves it to a GPU, the host holds one tensor at a time.
using MapLocation = std::function<Tensor(const Tensor&)>;

/// Reads a safetensors file into CPU tensors, each with memory of its own. Throws FileError, which says what is wrong
/// with the file.
[[nodiscard]] StateDict load(const std::filesystem::path& path, const MapLocation& map_location = {});

/// All that a safetensors file holds.
struct TensorFile {
  StateDict tensors;
  Metadata metadata;
};

/// `load`, with the file's metadata.
[[nodiscard]] TensorFile load_with_metadata(const std::filesystem::path& path, const MapLocation& map_location = {});

}  // namespace autograd
