#pragma once

#include <autograd/models/gpt2.hpp>
#include <autograd/models/llama.hpp>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <variant>
#include <vector>

namespace programs {

using LanguageModel = std::variant<autograd::models::Llama, autograd::models::GPT2>;

/// A language model's folder, as Hugging Face publishes it.
struct ModelFolder {
  /// Reads config.json and generation_config.json, and no weights. Throws autograd::FileError, which names any
  /// architecture or setting that is not supported.
  explicit ModelFolder(std::filesystem::path folder);

  /// The model in eval mode on `device`, in `dtype` or else in the type of its files. Tensors are moved and
  /// converted one at a time. Throws autograd::FileError.
  [[nodiscard]] LanguageModel load(autograd::Device device, std::optional<autograd::DType> dtype = {}) const;

  std::filesystem::path path;
  std::variant<autograd::models::LlamaConfig, autograd::models::GPT2Config> config;
  std::int64_t context = 0;              ///< The most tokens that the model can see.
  std::vector<std::int64_t> end_tokens;  ///< Each of them ends a text.
  double repetition_penalty = 1;         ///< What the model's makers ask of any decoding, greedy too.
};

}  // namespace programs
