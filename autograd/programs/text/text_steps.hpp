// What a tokenizer does to text before it looks for tokens.
#pragma once

#include <unicode/unistr.h>

#include <functional>
#include <string>
#include <vector>

#include "json_file.hpp"

namespace programs {

using Text = icu::UnicodeString;
/// Appends what it makes of a piece of text: its normal form, or its words.
using TextStep = std::function<void(const Text&, std::vector<Text>&)>;

/// Each of these throws if the step is not supported.
[[nodiscard]] TextStep normalizer(const Json& step);
[[nodiscard]] TextStep pre_tokenizer(const Json& step);

/// What is left of `text` after each step in turn. No piece is empty.
[[nodiscard]] std::vector<Text> apply_steps(const std::vector<TextStep>& steps, const Text& text);

/// The printable character that stands for `byte` in a vocabulary.
[[nodiscard]] char16_t letter_of(unsigned char byte);
/// The bytes that the letters of `token` stand for. A token with other characters stands for itself.
[[nodiscard]] std::string bytes_of(const std::string& token);

[[nodiscard]] inline std::string utf8(const Text& text) {
  std::string bytes;
  return text.toUTF8String(bytes);
}

}  // namespace programs
