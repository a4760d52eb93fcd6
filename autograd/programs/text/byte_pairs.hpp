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
  std::unordered_map<std::string, std::int64_t> ids_;
  std::vector<std::string> tokens_;
  std::unordered_map<std::string, std::size_t> ranks_;  ///< Of each pair, written with a space between.
  bool takes_whole_words_;
};

}  // namespace programs
