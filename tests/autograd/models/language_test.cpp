#include "helpers.hpp"

namespace {

using ag::models::Llama;

/// That of language/llama/config.json.
ag::models::LlamaConfig tiny_llama() {
  return {.vocab_size = 400,
          .hidden_size = 16,
          .intermediate_size = 24,
          .num_hidden_layers = 2,
          .num_attention_heads = 4,
          .num_key_value_heads = 2,
          .head_dim = 16,
          .rope_theta = 500,
          .rope_scaling = ag::models::RopeScaling{.original_max_position_embeddings = 32},
          .attention_bias = true,
          .mlp_bias = true};
}

template <class Model, class... Arguments>
Model without_values(const Arguments&... arguments) {
  const ag::MetaGuard meta;
  return Model{arguments...};
}

template <class Model, class Config>
Model published(const std::string& name, const Config& config, ag::Device device, ag::DType dtype) {
  auto model = without_values<Model>(config);
  model.load_state_dict(ag::load(test_data("language") / name / "model.safetensors"), {.assign = true});
  model.to(device, dtype);
  model.eval();
  return model;
}

/// Feeds `ids` in two chunks and then one by one, eagerly and compiled.
template <class Model>
void check_decoding(const Model& model, const Tensor& ids, const Tensor& whole, double tolerance) {
  const ag::NoGradGuard no_grad;
  for (const bool is_compiled : {false, true}) {
    const ag::models::StaticCache cache = model.make_cache(ids.size(0), 32);
    const auto step = [&](const Tensor& tokens, const Tensor& at) { return model.next_logits(tokens, cache, at); };
    auto compiled = ag::compile(step, {.assume_static = true});
    for (std::int64_t start = 0, end = 0; start < ids.size(1); start = end) {
      end = start + (start < 6 ? 3 : 1);
      const Tensor tokens = ids.slice(1, start, end).clone();
      const Tensor at = ag::arange(start, end, {.device = ids.device()});
      const Tensor logits = is_compiled && start >= 6 ? compiled(tokens, at) : step(tokens, at);
      CAPTURE(is_compiled, start, ids.size(0));
      CHECK(error_between(logits, whole.select(1, end - 1)) < tolerance);
    }
    CHECK(compiled.trace_count() == (is_compiled ? 1 : 0));
  }
}

TEST_CASE("Under a MetaGuard a module takes no memory and draws no numbers, and cannot be used", "[models]") {
  const Tensor before = ag::get_rng_state(ag::Device::cpu());
  const auto terabytes = without_values<nn::Linear>(1 << 20, 1 << 20);
  CHECK(terabytes.weight.shape() == Shape{1 << 20, 1 << 20});
  CHECK(ag::equal(ag::get_rng_state(ag::Device::cpu()), before));

  auto layer = without_values<nn::Linear>(3, 2);
  CHECK_REFUSED(layer(ag::ones({1, 3})), "MetaGuard");
  CHECK_REFUSED(reals(layer.weight), "MetaGuard");
  CHECK_REFUSED(layer.load_state_dict(nn::Linear{3, 2}.state_dict()), "MetaGuard");
}

DEVICE_TEST_CASE("assign takes the state's memory, type and device, and the module can then be trained", "[models]") {
  auto layer = without_values<nn::Linear>(3, 2);
  const Tensor earlier_handle = layer.weight;
  const Tensor weight = ag::arange(6, {ag::float64, device}).view({2, 3});
  const Tensor bias = ag::ones({2}, {ag::float64, device});
  CHECK_REFUSED(layer.load_state_dict({{"weight", weight}}, {.assign = true}), "missing key 'bias'");
  CHECK_REFUSED(layer.load_state_dict({{"weight", weight}, {"bias", bias.to(ag::int64)}}, {.assign = true}),
                "has type");

  layer.load_state_dict({{"weight", weight}, {"bias", bias}}, {.assign = true});
  CHECK(earlier_handle.data_ptr() == weight.data_ptr());
  const Tensor output = layer(weight[1]);
  CHECK(reals(output) == Reals{15, 51});
  output.sum().backward();
  CHECK(reals(layer.weight.grad()) == Reals{3, 4, 5, 3, 4, 5});
  CHECK_FALSE(weight.requires_grad());
}

TEST_CASE("assign keeps a tied weight tied", "[models]") {
  ag::models::LlamaConfig config = tiny_llama();
  config.tie_word_embeddings = true;
  ag::StateDict state = ag::load(test_data("language/llama/model.safetensors"));
  state.erase("lm_head.weight");
  auto model = without_values<Llama>(config);
  model.load_state_dict(state, {.assign = true});
  CHECK(model.state_dict().at("lm_head.weight").data_ptr() == state.at("model.embed_tokens.weight").data_ptr());
}

DEVICE_TEST_CASE("Llama gives transformers' logits, at once and from its cache", "[models]") {
  const ag::StateDict recorded = ag::load(test_data("language/llama.safetensors"));
  const Tensor ids = recorded.at("ids").to(device);
  const auto model = published<Llama>("llama", tiny_llama(), device, ag::float32);
  const Tensor whole = model(ids);
  CHECK(error_between(whole.narrow(2, 0, 32), recorded.at("first logits")) < 1e-4);
  check_decoding(model, ids, whole, 1e-4);
  check_decoding(model, ids.narrow(0, 1, 1), whole.narrow(0, 1, 1), 1e-4);
  check_decoding(published<Llama>("llama", tiny_llama(), device, ag::bfloat16), ids.narrow(0, 0, 1),
                 whole.narrow(0, 0, 1), 0.15);
  CHECK_REFUSED(model.next_logits(ids, model.make_cache(2, 32), ids[0].narrow(0, 0, 3)), "positions (length)");
}

DEVICE_TEST_CASE("GPT-2 gives the same logits at once and from a fixed cache", "[models]") {
  const ag::models::GPT2Config config{.vocab_size = 400, .n_positions = 48, .n_embd = 16, .n_layer = 2, .n_head = 2};
  const auto model = published<ag::models::GPT2>("gpt2", config, device, ag::float32);
  const Tensor ids = ag::load(test_data("language/llama.safetensors")).at("ids").to(device);
  const Tensor whole = model(ids);
  check_decoding(model, ids, whole, 1e-4);
  check_decoding(model, ids.narrow(0, 1, 1), whole.narrow(0, 1, 1), 1e-4);
}

}  // namespace
