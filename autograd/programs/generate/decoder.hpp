#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "text/model_folder.hpp"

namespace programs {

/// How the next token is chosen. The settings apply in transformers' order, which is this one.
struct Sampling {
  double repetition_penalty = 1;
  double temperature = 0;  ///< 0 takes the most likely token.
  std::int64_t top_k = 0;  ///< 0 for no limit.
  double top_p = 1;
  std::uint64_t seed = 0;
};

/// Gives `take` each of the `count` tokens that follow `prompt`, until it returns false. The prompt is not empty, and
/// the model's context has room for it and all but the last of the new tokens.
void decode(const LanguageModel& model, const std::vector<std::int64_t>& prompt, std::int64_t count,
            const Sampling& sampling, const std::function<bool(std::int64_t)>& take);

}  // namespace programs
