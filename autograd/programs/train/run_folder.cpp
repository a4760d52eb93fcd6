#include "run_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <autograd/error.hpp>
#include <autograd/io/atomic_file.hpp>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <set>

namespace programs {
namespace {

namespace ag = autograd;
namespace fs = std::filesystem;

/// With no --out, runs go to out, out/2, out/3 and so on.
fs::path numbered(std::int64_t number) {
  return number == 1 ? fs::path{"out"} : fs::path{"out"} / std::to_string(number);
}

/// Those that exist, in order. The first need not.
std::set<int> numbers_in_use() {
  std::set<int> numbers{1};
  std::error_code error;
  for (const fs::path& entry : fs::directory_iterator{numbered(1), error}) {
    const std::string name = entry.filename();
    int number = 0;
    std::from_chars(name.data(), name.data() + name.size(), number);
    if (number > 1 && name == std::to_string(number)) numbers.insert(number);
  }
  return numbers;
}

std::vector<RunFiles> numbered_runs() {
  std::vector<RunFiles> runs;
  for (const int number : numbers_in_use()) {
    if (const RunFiles run{numbered(number)}; run.has_results()) runs.push_back(run);
  }
  return runs;
}

bool is_file(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

bool was_trained_on(const RunFiles& run, const fs::path& data) try {
  std::error_code error;
  const Recipe recipe = Recipe::from_metadata(ag::load_with_metadata(run.checkpoint()).metadata, run.checkpoint());
  return fs::equivalent(*recipe.data, data, error);
} catch (const ag::FileError&) {
  return false;
}

/// With no --out, --overwrite can only mean an earlier try at the same thing, and only if there is no other run.
fs::path run_to_overwrite(const Recipe& recipe) {
  const std::vector<RunFiles> runs = numbered_runs();
  if (runs.empty()) return numbered(1);
  if (runs.size() == 1 && was_trained_on(runs[0], *recipe.data)) return runs[0].path;
  const std::string reason = runs.size() > 1
                                 ? fmt::format("'out' has {} runs", runs.size())
                                 : fmt::format("the run in '{}' may be of other data", runs[0].path.string());
  throw ag::FileError(fmt::format(
      "--overwrite: {}. Name the folder to replace with --out, or leave out --overwrite to get a new one", reason));
}

}  // namespace

bool RunFiles::has_results() const {
  return std::ranges::any_of(std::array{checkpoint(), model(), metrics(), curves()}, is_file);
}

std::string RunFiles::flag() const {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || std::strchr("/._-", c) != nullptr; };
  if (std::ranges::all_of(path.native(), is_plain)) return "--out " + path.string();
  std::string quoted;
  for (const char c : path.native()) quoted += c == '\'' ? std::string{"'\\''"} : std::string{c};
  return fmt::format("--out '{}'", quoted);
}

void find_run_to_resume(Settings& settings, const ProcessGroup& group) {
  const std::vector<RunFiles> runs = settings.out ? std::vector<RunFiles>{{*settings.out}} : numbered_runs();
  const RunFiles run = runs.empty() ? RunFiles{numbered(1)} : runs.back();
  const std::string found = from_first_rank(group, is_file(run.checkpoint()) ? run.path.string() : "");
  settings.resume = !found.empty();
  if (settings.resume) {
    settings.out = found;
  } else {
    fmt::print("notice: {} has no checkpoint, so the run starts from the beginning.\n", run.path.string());
  }
}

RunFolder::Lock::~Lock() {
  remove_if_unused();
  if (descriptor_ >= 0) ::close(descriptor_);
}

void RunFolder::Lock::remove_if_unused() const noexcept {
  for (const fs::path& folder : made_) ::rmdir(folder.c_str());
}

bool RunFolder::Lock::take(const fs::path& folder) {
  std::error_code error;
  made_.clear();
  for (fs::path part = folder; part.has_relative_path() && !fs::exists(part, error); part = part.parent_path()) {
    made_.push_back(part);
  }
  fs::create_directories(folder, error);
  if (error)
    throw ag::FileError(fmt::format("--out: cannot make the folder '{}': {}", folder.string(), error.message()));
  if (descriptor_ >= 0) ::close(descriptor_);
  descriptor_ = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  // Some network file systems cannot lock a folder. That is no reason not to train.
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return true;
  made_.clear();
  return false;
}

RunFolder::RunFolder(const Settings& settings, const ProcessGroup& group) {
  if (group.rank() == 0) {
    if (settings.out) {
      claim(*settings.out, settings.overwrite || settings.resume);
    } else if (settings.overwrite) {
      claim(run_to_overwrite(settings.recipe), true);
    } else {
      claim_next();
    }
    ag::AtomicFile::remove_leftovers(path);
    for (const fs::path& file : {model(), checkpoint(), metrics(), curves()}) ag::AtomicFile{file}.write("?");
  }
  path = from_first_rank(group, path);
}

void RunFolder::claim(const fs::path& folder, bool may_have_results) {
  path = folder;
  if (!lock_.take(path)) throw ag::FileError(fmt::format("another run is writing to '{}'", path.string()));
  if (may_have_results || !has_results()) return;
  throw ag::FileError(
      fmt::format("'{}' has the results of another run; give {}--overwrite to replace them, or another --out",
                  path.string(), is_file(checkpoint()) ? "--resume to go on with it, " : ""));
}

void RunFolder::claim_next() {
  std::int64_t number = *numbers_in_use().rbegin();
  for (path = numbered(number); !lock_.take(path) || has_results();) path = numbered(++number);
}

}  // namespace programs
