#include "text_steps.hpp"

#include <unicode/locid.h>
#include <unicode/normalizer2.h>
#include <unicode/regex.h>

#include <map>
#include <memory>

namespace programs {
namespace {

void check_icu(UErrorCode status, std::string_view subject) {
  if (status > U_ZERO_ERROR) throw std::runtime_error(fmt::format("{}: {}", subject, u_errorName(status)));
}

/// Bytes that are printable in Latin-1 keep their characters, and the others take those from U+0100 on.
constexpr std::array<char16_t, 256> byte_letters = [] {
  std::array<char16_t, 256> letters{};
  char16_t spare = 0x100;
  for (char16_t byte = 0; byte < 0x100; ++byte)
    letters[byte] = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad) ? byte : spare++;
  return letters;
}();

/// Cuts text at both ends of each match, and keeps the matches, what lies between them, or both.
TextStep splitter(const std::string& pattern, std::uint32_t flags = 0, bool matches = true, bool gaps = true) {
  UErrorCode compiled = U_ZERO_ERROR;
  // Lines are as in Oniguruma, for which the patterns are written.
  flags |= UREGEX_MULTILINE | UREGEX_UNIX_LINES;
  const std::shared_ptr<const icu::RegexPattern> regex{
      icu::RegexPattern::compile(Text::fromUTF8(pattern), flags, compiled)};
  check_icu(compiled, "the pattern " + pattern);
  return [=](const Text& text, std::vector<Text>& pieces) {
    UErrorCode status = U_ZERO_ERROR;
    const std::unique_ptr<icu::RegexMatcher> matcher{regex->matcher(text, status)};
    check_icu(status, pattern);
    matcher->setStackLimit(0, status);
    std::int32_t done = 0;
    while (matcher->find(status) != 0) {
      if (gaps) pieces.emplace_back(text, done, matcher->start(status) - done);
      if (matches) pieces.push_back(matcher->group(status));
      done = matcher->end(status);
    }
    check_icu(status, pattern);
    if (gaps) pieces.emplace_back(text, done);
  };
}

TextStep byte_level(const Json& step) {
  std::vector<TextStep> split;
  if (field_or(step, "use_regex", true))
    split.push_back(splitter(R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)"));
  return [split, spaced = field_or(step, "add_prefix_space", true)](const Text& text, std::vector<Text>& pieces) {
    for (const Text& word : apply_steps(split, spaced && text[0] != u' ' ? u" " + text : text)) {
      Text& letters = pieces.emplace_back();
      for (const char byte : utf8(word)) letters += letter_of(byte);
    }
  };
}

}  // namespace

TextStep normalizer(const Json& step) {
  if (step.at("type") == "Lowercase") {
    // One character at a time, so a sigma at the end of a word is like any other.
    return [](const Text& text, std::vector<Text>& pieces) {
      Text& lower = pieces.emplace_back();
      for (std::int32_t i = 0; i < text.length(); i = text.moveIndex32(i, 1))
        lower += Text{text.char32At(i)}.toLower(icu::Locale::getRoot());
    };
  }
  const std::map<std::string, const icu::Normalizer2* (*)(UErrorCode&)> forms{
      {"NFC", icu::Normalizer2::getNFCInstance},
      {"NFD", icu::Normalizer2::getNFDInstance},
      {"NFKC", icu::Normalizer2::getNFKCInstance},
      {"NFKD", icu::Normalizer2::getNFKDInstance}};
  const auto form = forms.find(step.at("type"));
  if (form == forms.end()) refuse("the normalizer", step.at("type"));
  return [instance = form->second](const Text& text, std::vector<Text>& pieces) {
    UErrorCode status = U_ZERO_ERROR;
    if (const icu::Normalizer2* const normal = instance(status)) pieces.push_back(normal->normalize(text, status));
    check_icu(status, "normalizing");
  };
}

TextStep pre_tokenizer(const Json& step) {
  const Json& type = step.at("type");
  if (type == "ByteLevel") return byte_level(step);
  if (type == "Digits") return splitter(field_or(step, "individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)");
  if (type != "Split") refuse("the pre-tokenizer", type);

  const bool keeps_all = step.at("behavior") == "Isolated";
  if (!keeps_all && step.at("behavior") != "Removed") refuse("Split's behavior", step.at("behavior"));
  const bool invert = field_or(step, "invert", false);
  const bool is_literal = step.at("pattern").contains("String");
  return splitter(step.at("pattern").at(is_literal ? "String" : "Regex"), is_literal ? UREGEX_LITERAL : 0,
                  keeps_all || invert, keeps_all || !invert);
}

std::vector<Text> apply_steps(const std::vector<TextStep>& steps, const Text& text) {
  std::vector<Text> pieces(text.length() > 0 ? 1 : 0, text);
  for (const TextStep& step : steps) {
    for (const Text& piece : std::exchange(pieces, {})) step(piece, pieces);
    std::erase_if(pieces, std::mem_fn(&Text::isEmpty));
  }
  return pieces;
}

char16_t letter_of(unsigned char byte) { return byte_letters[byte]; }

std::string bytes_of(const std::string& token) {
  const Text letters = Text::fromUTF8(token);
  std::string bytes;
  for (std::int32_t i = 0; i < letters.length(); ++i) {
    const auto byte = std::ranges::find(byte_letters, letters[i]) - byte_letters.begin();
    if (byte == std::ssize(byte_letters)) return token;
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace programs
