#include "model_folder.hpp"

#include <autograd/io/safetensors.hpp>
#include <autograd/math.hpp>
#include <autograd/modes.hpp>
#include <set>

#include "json_file.hpp"

namespace programs {
namespace {

namespace ag = autograd;
namespace fs = std::filesystem;

/// Replaces `value` if the file has one. Sizes and scales are all positive.
template <class T>
void read_positive(const Json& json, std::string_view key, T& value) {
  value = field_or(json, key, value);
  if (value <= 0 || value > INT32_MAX) refuse(key, value);
}

void read_rope(const Json& json, ag::models::LlamaConfig& config, std::int64_t context) {
  // Since transformers 5, "rope_parameters" holds both the base and the scaling.
  const Json& rope = field(json, field(json, "rope_scaling").is_null() ? "rope_parameters" : "rope_scaling");
  for (const Json* const place : {&json, &rope}) {
    read_positive(*place, "rope_theta", config.rope_theta);
    allow_only(*place, "partial_rotary_factor", {1});
  }
  if (!rope.is_null() && (!rope.is_object() || std::ranges::any_of(rope, &Json::is_object)))
    refuse("the rope scaling", rope);
  const auto type = field_or(rope, "rope_type", field_or<std::string>(rope, "type", "default"));
  if (type == "default") return;
  if (type != "llama3") refuse("rope_scaling with the rope_type", type);
  ag::models::RopeScaling& scaling = config.rope_scaling.emplace(ag::models::RopeScaling{0, 0, 0, context});
  read_positive(rope, "factor", scaling.factor);
  read_positive(rope, "low_freq_factor", scaling.low_freq_factor);
  read_positive(rope, "high_freq_factor", scaling.high_freq_factor);
  read_positive(rope, "original_max_position_embeddings", scaling.original_max_position_embeddings);
  if (scaling.high_freq_factor <= scaling.low_freq_factor) refuse("high_freq_factor", scaling.high_freq_factor);
}

ag::models::LlamaConfig llama_config(const Json& json, bool is_qwen2, std::int64_t context) {
  ag::models::LlamaConfig config;
  read_positive(json, "vocab_size", config.vocab_size);
  read_positive(json, "hidden_size", config.hidden_size);
  read_positive(json, "intermediate_size", config.intermediate_size);
  read_positive(json, "num_hidden_layers", config.num_hidden_layers);
  read_positive(json, "num_attention_heads", config.num_attention_heads);
  config.num_key_value_heads = config.num_attention_heads;
  read_positive(json, "num_key_value_heads", config.num_key_value_heads);
  config.head_dim = config.hidden_size / config.num_attention_heads;
  read_positive(json, "head_dim", config.head_dim);
  read_positive(json, "rms_norm_eps", config.rms_norm_eps);
  config.tie_word_embeddings = field_or(json, "tie_word_embeddings", false);
  config.attention_bias = is_qwen2 || field_or(json, "attention_bias", false);
  config.output_bias = !is_qwen2 && config.attention_bias;
  config.mlp_bias = !is_qwen2 && field_or(json, "mlp_bias", false);
  read_rope(json, config, context);

  allow_only(json, "hidden_act", {"silu", "swish"});
  allow_only(json, "rope_interleaved", {false});
  allow_only(json, "use_sliding_window", {false});
  if (!is_qwen2) allow_only(json, "sliding_window");
  for (const Json& layer : field(json, "layer_types"))
    if (layer != "full_attention") refuse("layer_types with", layer);
  return config;
}

ag::models::GPT2Config gpt2_config(const Json& json) {
  ag::models::GPT2Config config;
  read_positive(json, "vocab_size", config.vocab_size);
  read_positive(json, "n_positions", config.n_positions);
  read_positive(json, "n_embd", config.n_embd);
  read_positive(json, "n_layer", config.n_layer);
  read_positive(json, "n_head", config.n_head);
  read_positive(json, "layer_norm_epsilon", config.layer_norm_epsilon);
  config.resid_pdrop = field_or(json, "resid_pdrop", config.resid_pdrop);
  config.embd_pdrop = field_or(json, "embd_pdrop", config.embd_pdrop);
  config.attn_pdrop = field_or(json, "attn_pdrop", config.attn_pdrop);

  allow_only(json, "activation_function", {"gelu_new", "gelu_fast", "gelu_pytorch_tanh"});
  allow_only(json, "n_inner", {4 * config.n_embd});
  allow_only(json, "num_attention_heads", {config.n_head});
  allow_only(json, "scale_attn_weights", {true});
  allow_only(json, "scale_attn_by_inverse_layer_idx", {false});
  allow_only(json, "add_cross_attention", {false});
  allow_only(json, "tie_word_embeddings", {true});
  return config;
}

void read_architecture(const Json& json, ModelFolder& folder) {
  const std::map<Json, Json> architectures{
      {"gpt2", "GPT2LMHeadModel"}, {"llama", "LlamaForCausalLM"}, {"qwen2", "Qwen2ForCausalLM"}};
  const Json& type = field(json, "model_type");
  if (!architectures.contains(type)) {
    throw std::runtime_error(
        fmt::format("model_type {} with the architectures {} is not supported; only llama, qwen2 and gpt2 are",
                    type.dump(), field(json, "architectures").dump()));
  }
  allow_only(json, "architectures", std::vector(1, Json::array({architectures.at(type)})));
  allow_only(json, "auto_map");
  allow_only(json, "quantization_config");
  allow_only(json, "is_causal", {true});
  if (type == "gpt2") {
    folder.context = folder.config.emplace<ag::models::GPT2Config>(gpt2_config(json)).n_positions;
    return;
  }
  folder.context = type == "qwen2" ? 32768 : 2048;
  read_positive(json, "max_position_embeddings", folder.context);
  folder.config = llama_config(json, type == "qwen2", folder.context);
}

/// Whether and how to sample is left to the caller. These settings would change even the greedy choice.
void read_generation(const Json& json, ModelFolder& folder) {
  if (const Json& ends = field(json, "eos_token_id"); !ends.is_null()) {
    if (!std::ranges::all_of(ends, &Json::is_number_integer)) refuse("eos_token_id", ends);
    folder.end_tokens.assign(ends.begin(), ends.end());
  }
  read_positive(json, "repetition_penalty", folder.repetition_penalty);
  for (const char* const key : {"num_beams", "guidance_scale"}) allow_only(json, key, {1});
  for (const char* const key : {"min_length", "min_new_tokens", "no_repeat_ngram_size", "penalty_alpha"})
    allow_only(json, key, {0});
  for (const char* const key :
       {"bad_words_ids", "begin_suppress_tokens", "exponential_decay_length_penalty", "forced_bos_token_id",
        "forced_eos_token_id", "sequence_bias", "stop_strings", "suppress_tokens"})
    allow_only(json, key, std::vector(1, Json::array()));
}

std::set<fs::path> shards_of(const fs::path& folder) {
  const fs::path whole = folder / "model.safetensors";
  const fs::path index = folder / "model.safetensors.index.json";
  if (fs::exists(whole)) return {whole};
  if (!fs::exists(index)) {
    throw ag::FileError(fmt::format("'{}' has neither {} nor {}", folder.string(), whole.filename().string(),
                                    index.filename().string()));
  }
  std::set<fs::path> shards;
  read_json(index, [&](const Json& json) {
    for (const Json& name : json.at("weight_map")) shards.insert(folder / name.get<std::string>());
  });
  return shards;
}

ag::StateDict read_weights(const fs::path& folder, ag::Device device, std::optional<ag::DType> dtype) {
  const auto place = [&](const ag::Tensor& tensor) {
    if (!is_floating_point(tensor.dtype())) return tensor.to(device);
    // Some files keep their norms in a wider type than their matrices.
    if (!dtype && tensor.dim() == 2) dtype = tensor.dtype();
    return tensor.to(device, dtype.value_or(tensor.dtype()));
  };
  ag::StateDict weights;
  for (const fs::path& path : shards_of(folder)) {
    // What came before the first matrix has yet to get its type.
    for (const auto& [name, tensor] : ag::load(path, place)) {
      if (!name.ends_with("rotary_emb.inv_freq")) weights.insert_or_assign(name, place(tensor));
    }
  }
  return weights;
}

ag::models::GPT2 without_values(const ag::models::GPT2Config& config) {
  const ag::MetaGuard meta;
  return ag::models::GPT2{config};
}

ag::models::Llama without_values(const ag::models::LlamaConfig& config) {
  const ag::MetaGuard meta;
  return ag::models::Llama{config};
}

/// A file may hold both copies of a tied weight. If they differ, it is not clear which was meant.
void check_tie(const ag::models::LlamaConfig& config, const ag::StateDict& weights) {
  constexpr std::string_view input = "model.embed_tokens.weight";
  constexpr std::string_view output = "lm_head.weight";
  if (config.tie_word_embeddings && weights.contains(input) && weights.contains(output) &&
      !equal(weights.at(input), weights.at(output))) {
    throw ag::InvalidArgument(fmt::format("tie_word_embeddings is true, but {} differs from {}", output, input));
  }
}

}  // namespace

ModelFolder::ModelFolder(fs::path folder) : path(std::move(folder)) {
  read_json(path / "config.json", [&](const Json& json) {
    read_architecture(json, *this);
    read_generation(json, *this);
  });
  if (const fs::path file = path / "generation_config.json"; fs::exists(file))
    read_json(file, [&](const Json& json) { read_generation(json, *this); });
}

LanguageModel ModelFolder::load(ag::Device device, std::optional<ag::DType> dtype) const try {
  LanguageModel result = std::visit([](const auto& own) -> LanguageModel { return without_values(own); }, config);
  const ag::StateDict weights = read_weights(path, device, dtype);
  if (const auto* const llama = std::get_if<ag::models::LlamaConfig>(&config)) check_tie(*llama, weights);
  std::visit(
      [&](auto& model) {
        model.load_state_dict(weights, {.assign = true});
        model.eval();
      },
      result);
  return result;
} catch (const ag::InvalidArgument& error) {
  throw ag::FileError(fmt::format("'{}': {}", path.string(), error.what()));
}

}  // namespace programs
