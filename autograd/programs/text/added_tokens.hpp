#pragma once

#include <unicode/uchar.h>

#include <map>

#include "text_steps.hpp"

namespace programs {

/// Tokens that are found in text before it is cut into words.
class AddedTokens {
 public:
  /// `token` is an entry of "added_tokens".
  void add(const Text& content, const Json& token) {
    if (content.length() == 0) return;
    std::vector<Token>& alike = by_first_[content[0]];
    alike.insert(
        std::ranges::find_if(alike, [&](const Token& other) { return other.content.length() < content.length(); }),
        {content, token.at("id"), field_or(token, "lstrip", false), field_or(token, "rstrip", false)});
  }

  /// Appends the id of each one in `text`, and calls `between` for the text around them.
  void split(const Text& text, std::vector<std::int64_t>& ids, const std::function<void(const Text&)>& between) const {
    std::int32_t done = 0;
    for (std::int32_t at = 0; at < text.length();) {
      const Token* const token = longest_at(text, at);
      if (token == nullptr) {
        ++at;
        continue;
      }
      std::int32_t start = std::max(at, done);
      while (token->lstrip && start > done && u_isUWhiteSpace(text[start - 1]) != 0) --start;
      between(Text{text, done, start - done});
      ids.push_back(token->id);
      done = at += token->content.length();
      while (token->rstrip && done < text.length() && u_isUWhiteSpace(text[done]) != 0) ++done;
    }
    between(Text{text, done});
  }

 private:
  struct Token {
    Text content;
    std::int64_t id;
    bool lstrip;
    bool rstrip;
  };

  [[nodiscard]] const Token* longest_at(const Text& text, std::int32_t at) const {
    const auto alike = by_first_.find(text[at]);
    if (alike == by_first_.end()) return nullptr;
    const auto found = std::ranges::find_if(alike->second, [&](const Token& token) {
      return text.compare(at, token.content.length(), token.content) == 0;
    });
    return found == alike->second.end() ? nullptr : &*found;
  }

  std::map<char16_t, std::vector<Token>> by_first_;  ///< The longest first.
};

}  // namespace programs
