#include "csv.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <stdexcept>

#include "common/text.hpp"

namespace bench::csv {

namespace {

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
}

std::string trimmed(const std::string& cell) {
  const std::size_t first = cell.find_first_not_of(" \t");
  return first == std::string::npos ? "" : cell.substr(first, cell.find_last_not_of(" \t") - first + 1);
}

}  // namespace

void fail(int line, const std::string& what) { throw std::runtime_error{fmt::format("line {}: {}", line, what)}; }

std::string text_of(std::string bytes) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xd0\xcf\x11\xe0")) {
    throw std::runtime_error{"this is a workbook; save it as CSV"};
  }
  std::string text = programs::decode_text(std::move(bytes));
  for (const char* nothing : {"\ufeff", "\u200b", "\x1a"}) replace_all(text, nothing, "");
  for (const char* line_end : {"\r\r\n", "\r\n", "\r"}) replace_all(text, line_end, "\n");
  for (const char* space : {"\u00a0", "\u202f"}) replace_all(text, space, " ");
  return text;
}

std::vector<Record> split(std::string_view text, char separator) {
  std::vector<Record> records{{1, {""}}};
  int line = 1;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    std::string& cell = records.back().cells.back();
    line += c == '\n' ? 1 : 0;
    if (c == '"' && quoted && text.substr(i + 1).starts_with('"')) {
      cell += text[i++];
    } else if (c == '"' && (quoted || trimmed(cell).empty())) {
      quoted = !quoted;
    } else if (c == separator && !quoted) {
      records.back().cells.emplace_back();
    } else if (c == '\n' && !quoted) {
      records.push_back({line, {""}});
    } else {
      cell += c;
    }
  }
  if (quoted) fail(records.back().line, "a quotation mark is never closed");
  for (Record& record : records) std::ranges::transform(record.cells, record.cells.begin(), trimmed);
  std::erase_if(records, [](const Record& record) { return std::ranges::all_of(record.cells, &std::string::empty); });
  return records;
}

int whole_number(int line, std::string_view column, const std::string& cell, int least) {
  std::string text = cell.substr(cell.starts_with('+') || cell.starts_with('\'') ? 1 : 0);
  // Three digits after a separator are thousands, as no fraction is allowed; but 1.000 could be 1 as well.
  const std::size_t mark = text.find_first_of(",.' ");
  if (mark >= 1 && mark <= 3 && text[0] != '0' && text.size() > mark + 3 && std::isdigit(text[mark + 3]) != 0 &&
      (text.size() == mark + 4 || text[mark + 4] == ',' || text[mark + 4] == '.')) {
    if (text.substr(mark) == ".000" || text.substr(mark) == ",000") {
      fail(line, fmt::format("{} is \"{}\", which can be read two ways; write it with digits alone", column, cell));
    }
    std::erase(text, char{text[mark]});
  }
  std::ranges::replace(text, ',', '.');

  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc{} && end == text.data() + text.size() && value == std::floor(value) && value >= least &&
      value <= most) {
    return static_cast<int>(value);
  }
  fail(line, fmt::format("{} is \"{}\", but must be a whole number from {} to {}", column, cell, least, most));
}

}  // namespace bench::csv
