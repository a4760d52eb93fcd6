#include "io/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "core/check.hpp"

namespace autograd::detail {

namespace fs = std::filesystem;

std::optional<std::string_view> recognise_mistake(std::string_view head) {
  if (head.starts_with("version https://git-lfs"))
    return "it is a Git LFS pointer; run `git lfs pull` to fetch the real file";
  const bool is_pickle = head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5 && head[2] != 0;
  if (is_pickle || (head.starts_with("PK\x03\x04") && head.find("data.pkl") != std::string_view::npos)) {
    return "it is a PyTorch pickle (.pt, .pth, .bin); in Python, save its tensors with safetensors.torch.save_file";
  }
  if (head.starts_with("PK\x03\x04")) return "it is a ZIP archive; unpack it";
  std::string text{head.substr(std::min(head.find_first_not_of(" \t\r\n\xef\xbb\xbf"), head.size()))};
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  if (text.starts_with("<!doctype html") || text.starts_with("<html")) {
    return "it is an HTML page, perhaps an error or a preview; download the file itself";
  }
  return std::nullopt;
}

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  const fs::file_status old = fs::status(path_, error);
  require<FileError>(fs::is_regular_file(old) || !fs::exists(old), "save",
                     "cannot write '{}': it is not a regular file", path_.string());
  // Renaming over a link would replace the link, not the file that it names.
  if (fs::is_regular_file(old) && fs::is_symlink(path_, error)) path_ = fs::canonical(path_);

  temporary_ = path_.parent_path() / fmt::format(".partial-{:08x}", std::random_device{}());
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
  fail<FileError>("save", "cannot write '{}': {}", path_.string(), reason);
}

void AtomicFile::write(const void* data, std::int64_t bytes) {
  for (std::int64_t done = 0; done < bytes;) {
    const ssize_t written = ::write(descriptor_, static_cast<const char*>(data) + done, bytes - done);
    check(written >= 0 || errno == EINTR);
    done += std::max<ssize_t>(written, 0);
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

}  // namespace autograd::detail
