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
  [[nodiscard]] std::string_view bytes(std::int64_t id) const;

 private:
  struct Steps;
  std::shared_ptr<const Steps> steps_;
};

}  // namespace programs
