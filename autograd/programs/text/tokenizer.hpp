#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace programs {

/// Byte-level byte-pair encoding, as a tokenizer.json of Hugging Face describes it.
class Tokenizer {
 public:
  /// `path` is the file, or the folder that holds it. Throws autograd::FileError, which names any step that is not
  /// supported.
  explicit Tokenizer(const std::filesystem::path& path);

  /// The ids that transformers gives, with those that the post-processor adds. Special tokens in `text` count as such.
  /// Throws autograd::InvalidArgument if it is not UTF-8.
  [[nodiscard]] std::vector<std::int64_t> encode(std::string_view text) const;

  /// The bytes that `id` stands for, which may be part of a character; none if there is no such token.
  [[nodiscard]] std::string bytes(std::int64_t id) const;

 private:
  struct Steps;
  std::shared_ptr<const Steps> steps_;
};

/// Makes UTF-8 of bytes that come in parts. What cannot be a character becomes U+FFFD, as in transformers.
class TextStream {
 public:
  /// The characters that `bytes` completes.
  [[nodiscard]] std::string push(std::string_view bytes);
  /// U+FFFD if a character was left unfinished.
  [[nodiscard]] std::string finish();

 private:
  std::string pending_;
};

}  // namespace programs
