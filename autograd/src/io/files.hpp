#pragma once

#include <cstdint>
#include <filesystem>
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

/// A regular file that is open for reading. Files are never mapped, since one that is then overwritten would change
/// tensors or end the process. Every member throws Refusal.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  [[nodiscard]] std::int64_t size() const;
  /// The first `count` bytes, or all if they are fewer.
  [[nodiscard]] std::string head(std::int64_t count) const;
  /// A CPU tensor of the dense `layout`, with the bytes from `offset` on.
  [[nodiscard]] Tensor tensor(std::int64_t offset, Layout layout) const;

 private:
  void read(std::int64_t offset, char* target, std::int64_t count) const;

  int descriptor_;
};

/// All of a regular file. Throws Refusal.
std::string read_file(const std::filesystem::path& path, std::int64_t most_bytes);
/// The same as a 1-D uint8 tensor, of any size.
Tensor read_bytes(const std::filesystem::path& path);

/// The memory of a dense CPU tensor.
std::string_view bytes_of(const Tensor& tensor);

/// The tensor on the CPU in row-major order, for `op` to write out.
Tensor for_writing(std::string_view op, const Tensor& tensor);

}  // namespace autograd::detail
