#include "autograd/io/atomic_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "base/check.hpp"

namespace autograd {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view unfinished_prefix = ".partial-";

}  // namespace

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  const fs::file_status old = fs::status(path_, error);
  detail::require<FileError>(fs::is_regular_file(old) || !fs::exists(old), "save",
                             "cannot write '{}': it is not a regular file", path_.string());
  detail::require<FileError>(fs::status_known(old), "save", "cannot write '{}': {}", path_.string(), error.message());
  // Renaming over a link would replace the link, not the file that it names, which need not exist yet.
  while (fs::is_symlink(path_, error)) path_ = path_.parent_path() / fs::read_symlink(path_);

  temporary_ = path_.parent_path() / fmt::format("{}{:08x}", unfinished_prefix, std::random_device{}());
  descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  check(descriptor_ >= 0);
  if (fs::is_regular_file(old)) fs::permissions(temporary_, old.permissions(), error);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::check(bool succeeded) const {
  if (succeeded) return;
  const std::string reason = std::generic_category().message(errno);
  detail::fail<FileError>("save", "cannot write '{}': {}", path_.string(), reason);
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    check(written >= 0 || errno == EINTR);
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void AtomicFile::commit() {
  check(::fsync(descriptor_) == 0);
  check(::close(std::exchange(descriptor_, -1)) == 0);
  check(::rename(temporary_.c_str(), path_.c_str()) == 0);
  temporary_.clear();
  // Makes the new name survive a power cut. Some file systems cannot, and the file is whole either way.
  descriptor_ = ::open(path_.has_parent_path() ? path_.parent_path().c_str() : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor_ >= 0) ::fsync(descriptor_);
}

void AtomicFile::remove_leftovers(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::path& file : fs::directory_iterator{folder, ignored}) {
    if (file.filename().native().starts_with(unfinished_prefix)) fs::remove(file, ignored);
  }
}

}  // namespace autograd
