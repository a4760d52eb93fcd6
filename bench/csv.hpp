// Tables as spreadsheets save them. Everything here throws `std::runtime_error`, which names the line.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace bench::csv {

struct Record {
  int line;
  std::vector<std::string> cells;
};

[[noreturn]] void fail(int line, const std::string& what);

/// The text of a file, with one kind of line end and one kind of space.
[[nodiscard]] std::string text_of(std::string bytes);

/// The rows that are not empty, with their cells unquoted and trimmed.
[[nodiscard]] std::vector<Record> split(std::string_view text, char separator);

/// Small enough that a padded size fits an int.
constexpr int most = 500'000'000;

/// A whole number from `least` to `most`, which may be written as 56.0, 1.2E+01 or 1,024.
[[nodiscard]] int whole_number(int line, std::string_view column, const std::string& cell, int least);

}  // namespace bench::csv
