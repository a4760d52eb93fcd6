#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "base/check.hpp"
#include "core/tensor_impl.hpp"
#include "core/tracing.hpp"
#include "io/parse/refusal.hpp"

namespace autograd::detail {

/// Runs `body`, eagerly, and turns a Refusal into a FileError that names `op` and the file.
template <class Body>
auto reading(std::string_view op, const std::filesystem::path& path, const Body& body) {
  const Eagerly eagerly;
  try {
    return body();
  } catch (const Refusal& refusal) {
    fail<FileError>(op, "cannot read '{}': {}", path.string(), refusal.what());
  }
}

/// A regular file in memory. Writes to that memory are private, and never reach the file.
struct MappedFile {
  /// Throws Refusal.
  explicit MappedFile(const std::filesystem::path& path);

  /// A CPU tensor of the dense `layout` over `part` of `bytes`, which keeps the mapping alive. It is a copy if its
  /// elements would be misaligned.
  [[nodiscard]] Tensor tensor(std::string_view part, Layout layout) const;

  std::shared_ptr<const void> mapping;
  std::string_view bytes;
};

/// All of a regular file. For many small files on many threads it is quicker than mapping them. Throws Refusal.
std::string read_file(const std::filesystem::path& path, std::int64_t most_bytes);

/// A CPU tensor of the dense `layout` with a copy of `bytes`.
Tensor tensor_from(std::string_view bytes, Layout layout);

/// The memory of a dense CPU tensor.
std::string_view bytes_of(const Tensor& tensor);

/// The tensor on the CPU in row-major order, for `op` to write out.
Tensor for_writing(std::string_view op, const Tensor& tensor);

}  // namespace autograd::detail
