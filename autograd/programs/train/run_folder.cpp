#include "run_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <autograd/error.hpp>
#include <autograd/io/atomic_file.hpp>
#include <cerrno>
#include <charconv>

namespace programs {
namespace {

namespace ag = autograd;
namespace fs = std::filesystem;

/// With no --out, runs go to out, out/2, out/3 and so on.
fs::path numbered(std::int64_t number) {
  return number == 1 ? fs::path{"out"} : fs::path{"out"} / std::to_string(number);
}

std::int64_t last_number() {
  int last = 1;
  std::error_code error;
  for (const fs::path& entry : fs::directory_iterator{numbered(1), error}) {
    const std::string name = entry.filename();
    int number = 0;
    std::from_chars(name.data(), name.data() + name.size(), number);
    if (name == std::to_string(number)) last = std::max(last, number);
  }
  return last;
}

bool is_file(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

}  // namespace

RunFolder::Lock::~Lock() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

bool RunFolder::Lock::take(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    throw ag::FileError(fmt::format("--out: cannot make the folder '{}': {}", folder.string(), error.message()));
  if (descriptor_ >= 0) ::close(descriptor_);
  descriptor_ = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  // Some network file systems cannot lock a folder. That is no reason not to train.
  return ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

RunFolder::RunFolder(const Settings& settings, const ProcessGroup& group) : path_(settings.out.value_or(numbered(1))) {
  if (group.rank() == 0) prepare(settings);
  path_ = from_first_rank(group, path_);
  resumes_ = greatest(group, resumes_ ? 1 : 0) != 0;
}

void RunFolder::prepare(const Settings& settings) {
  if (settings.out || settings.overwrite) {
    claim(settings.overwrite || (settings.resume && is_file(checkpoint())));
  } else {
    claim_numbered(settings.resume);
  }
  resumes_ = settings.resume && is_file(checkpoint());
  if (settings.resume && !resumes_) {
    fmt::print("notice: {} has no checkpoint, so the run starts from the beginning.\n", path_.string());
  }
  ag::AtomicFile::remove_leftovers(path_);
  for (const fs::path& file : {model(), checkpoint(), metrics(), curves()}) ag::AtomicFile{file}.write("?");
}

bool RunFolder::has_results() const {
  return std::ranges::any_of(std::array{checkpoint(), model(), metrics(), curves()}, is_file);
}

void RunFolder::claim(bool may_have_results) {
  if (!lock_.take(path_)) throw ag::FileError(fmt::format("another run is writing to '{}'", path_.string()));
  if (may_have_results || !has_results()) return;
  throw ag::FileError(
      fmt::format("'{}' has the results of another run; give {}--overwrite to replace them, or another --out",
                  path_.string(), is_file(checkpoint()) ? "--resume to go on with it, " : ""));
}

void RunFolder::claim_numbered(bool resume) {
  const std::int64_t last = last_number();
  path_ = numbered(last);
  if (resume && is_file(checkpoint())) return claim(true);
  for (std::int64_t number = last; !lock_.take(path_) || has_results();) path_ = numbered(++number);
}

}  // namespace programs
