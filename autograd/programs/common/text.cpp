#include "text.hpp"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <clocale>
#include <cstdint>
#include <stdexcept>

namespace programs {
namespace {

struct Converted {
  std::string text;  ///< Up to the first thing that could not be converted.
  bool is_whole;
};

Converted convert(std::string bytes, const char* from, const char* to) {
  iconv_t converter = iconv_open(to, from);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return {"", false};
  std::string text(2 * bytes.size(), '\0');
  char* source = bytes.data();
  char* target = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  iconv(converter, &source, &unread, &target, &room);
  iconv_close(converter);
  text.resize(std::min(text.size() - room, text.find('\0')));
  const bool is_whole = unread == 0 && text.data() + text.size() == target;
  return {std::move(text), is_whole};
}

}  // namespace

std::string decode_text(std::string bytes) {
  const bool is_utf16 = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  const auto [text, is_whole] = convert(std::move(bytes), is_utf16 ? "UTF-16" : "UTF-8", "UTF-8");
  if (is_whole) return text;
  throw std::runtime_error(
      fmt::format("line {} is not UTF-8; save the file as text in UTF-8", std::ranges::count(text, '\n') + 1));
}

std::string transliterated(std::string text) {
  // iconv takes its spellings from the locale.
  static auto* const unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  auto* const before = uselocale(unicode);
  const auto [ascii, is_whole] = convert(text, "UTF-8", "ASCII//TRANSLIT");
  uselocale(before);
  return is_whole && ascii.find('?') == std::string::npos ? ascii : text;
}

std::string unquoted(std::string_view line) {
  if (line.size() < 3 || !line.starts_with('"') || !line.ends_with('"')) return std::string{line};
  const std::string_view cell = line.substr(1, line.size() - 2);
  std::string name;
  for (std::size_t i = 0; i < cell.size(); ++i) {
    if (cell[i] == '"') {
      if (!cell.substr(i).starts_with("\"\"")) return std::string{line};
      ++i;
    }
    name += cell[i];
  }
  return name;
}

}  // namespace programs
