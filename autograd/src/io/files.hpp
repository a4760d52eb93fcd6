#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

namespace autograd::detail {

/// If a file that starts with `head` is of a kind often given by mistake, what it is and what to do about it.
std::optional<std::string_view> recognise_mistake(std::string_view head);

/// Writes beside `path` and takes its place only on `commit`, so a crash or a full disk leaves the old file whole.
/// Every failure throws FileError.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(const void* data, std::int64_t bytes);
  void commit();

 private:
  void check(bool succeeded) const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
};

}  // namespace autograd::detail
