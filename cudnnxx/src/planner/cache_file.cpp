#include "planner/cache_file.hpp"

#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "base/hash.hpp"

namespace cudnnxx::detail {

namespace {

namespace fs = std::filesystem;

constexpr std::string_view magic = "cudnnxx plan cache ";
constexpr int format_version = 1;

using File = Owner<std::FILE*, std::fclose>;

[[noreturn]] void fail(std::string_view action) {
  throw UnusableCacheFile{fmt::format("{}: {}", action, std::generic_category().message(errno))};
}

std::string trailer_for(std::string_view text) { return fmt::format("end {:016x}\n", stable_hash(text)); }

/// The text before its trailer, which must be right.
std::string_view checked(std::string_view text) {
  const std::string_view body = text.substr(0, text.size() - std::min(text.size(), trailer_for("").size()));
  if (!text.ends_with(trailer_for(body))) throw DamagedCacheFile{"its checksum is missing or wrong"};
  return body;
}

/// Removes the text up to the next `separator`, and the separator, and returns the text.
std::string_view take(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + 1));
  return head;
}

template <class Number>
Number parse_number(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size() || !std::isfinite(value) || std::signbit(value)) {
    throw DamagedCacheFile{fmt::format("\"{:.40}\" stands where a number should", text)};
  }
  return value;
}

CacheEntries parse(std::string_view text) {
  std::string_view rest = text.substr(magic.size());
  if (rest.substr(0, rest.find('\n')).ends_with('\r')) throw DamagedCacheFile{"its line ends were changed to CRLF"};
  const int version = parse_number<int>(take(rest, '\n'));
  if (version != format_version) {
    throw UnusableCacheFile{fmt::format("it has format {}, and this release reads {}", version, format_version)};
  }
  rest.remove_suffix(std::min(rest.size(), text.size() - checked(text).size()));

  CacheEntries entries;
  while (!rest.empty()) {
    std::string_view line = take(rest, '\n');
    Measurements& measurements = entries.emplace_back(take(line, '\t'), Measurements{}).second;
    while (!line.empty()) {
      measurements.push_back({std::string{take(line, '\t')},
                              parse_number<std::size_t>(take(line, '\t')),
                              {parse_number<double>(take(line, '\t')), parse_number<double>(take(line, '\t'))}});
    }
  }
  return entries;
}

std::string serialise(const CacheEntries& entries) {
  std::string text = fmt::format("{}{}\n", magic, format_version);
  for (const auto& [key, measurements] : entries) {
    text += key;
    for (const auto& [engine, workspace_size, timing] : measurements) {
      text += fmt::format("\t{}\t{}\t{}\t{}", engine, workspace_size, timing.device, timing.host);
    }
    text += '\n';
  }
  return text + trailer_for(text);
}

/// Without `is_durable`, a power cut may leave the file damaged.
void replace(const fs::path& path, const std::string& temporary, std::string_view text, bool is_durable) {
  const File file{std::fopen(temporary.c_str(), "wbe")};
  if (!file) fail("cannot create a file in " + path.parent_path().string());
  if (std::fwrite(text.data(), 1, text.size(), file.get()) != text.size() || std::fflush(file.get()) != 0 ||
      (is_durable && fsync(fileno(file.get())) != 0) || std::rename(temporary.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    std::remove(temporary.c_str());
    errno = cause;
    fail("cannot write it");
  }
}

constexpr std::string_view built_extension = ".built";

fs::path path_of_built(const std::string& folder, const std::string& key) {
  return fs::path{folder} / fmt::format("{:016x}{}", stable_hash(key), built_extension);
}

std::string header_of_built(const std::string& key) { return fmt::format("cudnnxx built 1\n{}\n", key); }

}  // namespace

CacheEntries read_cache_file(const std::string& path) {
  std::error_code ignored;
  if (const fs::file_status status = fs::status(path, ignored); fs::exists(status) && !fs::is_regular_file(status)) {
    throw UnusableCacheFile{"it is not a regular file"};
  }
  const File file{std::fopen(path.c_str(), "rbe")};
  if (!file && errno == ENOENT) return {};
  if (!file) fail("cannot read it");

  std::string text;
  std::array<char, 1 << 14> block{};
  while (const std::size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    text.append(block.data(), count);
    if (magic.starts_with(text)) throw DamagedCacheFile{"it ends within its first line"};
    if (!text.starts_with(magic)) throw UnusableCacheFile{"it is not a cudnnxx plan cache"};
  }
  if (std::ferror(file.get()) != 0) fail("cannot read it");
  return text.empty() ? CacheEntries{} : parse(text);
}

void add_to_cache_file(const std::string& path, const std::string& key, const Measurements& measurements,
                       std::size_t capacity) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(path, error), error);  // a symbolic link stays one
  if (!error) fs::create_directories(target.parent_path(), error);
  if (error) throw UnusableCacheFile{"cannot make its folder: " + error.message()};

  const File lock{std::fopen((target.string() + ".lock").c_str(), "ae")};
  if (!lock) fail("cannot create its lock file");
  while (flock(fileno(lock.get()), LOCK_EX) != 0) {
    if (errno != EINTR) fail("cannot lock it");
  }

  CacheEntries entries;
  try {
    entries = read_cache_file(target);
  } catch (const DamagedCacheFile&) {
    entries.clear();
  }
  std::erase_if(entries, [&](const auto& entry) { return entry.first == key; });
  entries.emplace_back(key, measurements);
  if (entries.size() > capacity) entries.erase(entries.begin(), entries.end() - static_cast<std::ptrdiff_t>(capacity));
  replace(target, target.string() + ".partial", serialise(entries), true);
}

std::optional<std::string> read_built(const std::string& folder, const std::string& key) {
  const fs::path path = path_of_built(folder, key);
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return std::nullopt;
  const std::ifstream file{path, std::ios::binary};
  if (!file) return std::nullopt;
  const std::string text = (std::ostringstream{} << file.rdbuf()).str();
  const std::string_view body = checked(text);
  const std::string header = header_of_built(key);
  if (!body.starts_with(header)) return std::nullopt;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return std::string{body.substr(header.size())};
}

void write_built(const std::string& folder, const std::string& key, std::string_view bytes) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw UnusableCacheFile{"cannot make the folder: " + error.message()};
  const std::string text = header_of_built(key).append(bytes);
  // A name of its own for each writer.
  replace(path_of_built(folder, key), path_of_built(folder, fmt::format("{} {}", key, std::random_device{}())),
          text + trailer_for(text), false);
}

void prune_built(const std::string& folder, std::size_t capacity) {
  std::error_code error;
  std::vector<fs::path> paths;
  for (fs::directory_iterator entry{folder, error}; entry != fs::directory_iterator{}; entry.increment(error)) {
    if (entry->path().extension() == built_extension) paths.push_back(entry->path());
  }
  if (paths.size() <= capacity) return;
  std::vector<std::pair<fs::file_time_type, fs::path>> by_age;
  by_age.reserve(paths.size());
  for (const fs::path& path : paths) by_age.emplace_back(fs::last_write_time(path, error), path);
  std::ranges::sort(by_age);
  for (std::size_t i = 0; i < by_age.size() - capacity; ++i) fs::remove(by_age[i].second, error);
}

}  // namespace cudnnxx::detail
