#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "text_steps.hpp"

namespace programs {

/// The "model" of a tokenizer.json: a vocabulary, and the order in which pairs of its tokens merge.
class BytePairs {
 public:
  /// Throws if `model` is of another kind, or has a setting that is not supported.
  explicit BytePairs(const Json& model);

  /// Appends the tokens of `word`. As in transformers, a letter that the vocabulary lacks is left out.
  void encode(const Text& word, std::vector<std::int64_t>& ids) const;

  /// The spelling of `id`; empty if there is no such token.
  [[nodiscard]] std::string token(std::int64_t id) const;

 private:
  struct Merge {
    std::size_t rank;
    std::uint32_t id;
  };

  std::unordered_map<std::string, std::uint32_t> ids_;
  std::unordered_map<std::int64_t, std::string> tokens_;
  std::unordered_map<std::uint64_t, Merge> merges_;
  bool takes_whole_words_;
};

}  // namespace programs
