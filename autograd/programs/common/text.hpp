#pragma once

#include <string>
#include <string_view>

namespace programs {

/// The bytes of a text file as UTF-8. The file is UTF-8, or UTF-16 with a byte order mark. Throws std::runtime_error,
/// with the line, if it is neither.
[[nodiscard]] std::string decode_text(std::string bytes);

/// UTF-8 spelt in ASCII, with no accents however they were encoded. Text with a letter that has no such form stays.
[[nodiscard]] std::string transliterated(std::string text);

/// A spreadsheet puts a cell in quotes if it holds a comma, a semicolon or a quote, and doubles those inside.
[[nodiscard]] std::string unquoted(std::string_view line);

}  // namespace programs
