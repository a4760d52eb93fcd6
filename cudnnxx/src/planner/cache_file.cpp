#include "planner/cache_file.hpp"

#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <filesystem>

namespace cudnnxx::detail {

namespace {

namespace fs = std::filesystem;

constexpr std::string_view magic = "cudnnxx plan cache ";
constexpr int format_version = 1;

using File = Owner<std::FILE*, std::fclose>;

[[noreturn]] void fail(std::string_view action) {
  throw UnusableCacheFile{fmt::format("{}: {}", action, std::generic_category().message(errno))};
}

/// 64-bit FNV-1a.
std::string trailer_for(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return fmt::format("end {:016x}\n", hash);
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
  const std::size_t trailer_size = trailer_for("").size();
  if (rest.size() < trailer_size || !text.ends_with(trailer_for(text.substr(0, text.size() - trailer_size)))) {
    throw DamagedCacheFile{"its checksum is missing or wrong"};
  }
  rest.remove_suffix(trailer_size);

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

void replace(const fs::path& path, std::string_view text) {
  const std::string temporary = path.string() + ".partial";
  const File file{std::fopen(temporary.c_str(), "wbe")};
  if (!file) fail("cannot create " + temporary);
  if (std::fwrite(text.data(), 1, text.size(), file.get()) != text.size() || std::fflush(file.get()) != 0 ||
      fsync(fileno(file.get())) != 0 || std::rename(temporary.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    std::remove(temporary.c_str());
    errno = cause;
    fail("cannot write it");
  }
}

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
  replace(target, serialise(entries));
}

}  // namespace cudnnxx::detail
