#pragma once

#include <filesystem>
#include <string_view>

namespace autograd {

/// Writes beside `path` and takes its place only on `commit`, so a crash or a full disk leaves the old file whole.
/// Every failure throws FileError.
class AtomicFile {
 public:
  /// Opens an empty file beside `path`, or if that is a link, beside what it names.
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  /// Discards what was not committed.
  ~AtomicFile();

  /// Adds `bytes` at the end.
  void write(std::string_view bytes);
  /// Flushes the file to the disk and gives it its name.
  void commit();

  /// Removes the unfinished files that killed processes left in `folder`. No process may be writing there.
  static void remove_leftovers(const std::filesystem::path& folder);

 private:
  void check(bool succeeded) const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
};

}  // namespace autograd
