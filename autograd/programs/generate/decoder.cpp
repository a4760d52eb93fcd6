#include "decoder.hpp"

#include <algorithm>
#include <autograd/compile.hpp>
#include <autograd/creation.hpp>
#include <autograd/math.hpp>
#include <autograd/modes.hpp>

namespace programs {
namespace {

namespace ag = autograd;
using ag::Tensor;

/// A prompt up to this long goes through a GPU's compiled step sooner than cuBLAS and cuDNN would load.
constexpr std::int64_t short_prompt = 256;
/// The tokens of a longer prompt that are read at once.
constexpr std::int64_t chunk = 256;
/// A GPU's cache grows by this much, so that most runs find their kernels already compiled.
constexpr std::int64_t room_unit = 256;
/// The steps that a GPU is given before the host waits for their tokens.
constexpr std::int64_t burst = 8;

/// A token (1) drawn by `logits` (vocabulary).
Tensor draw(const Tensor& logits, const Sampling& sampling) {
  const auto chances_of = [&](const Tensor& scores) {
    const Tensor wide = scores.to(ag::float32);
    return ((wide - wide.amax()) / std::max(sampling.temperature, 1e-30)).softmax(0);
  };
  if (sampling.top_k == 0 && sampling.top_p == 1) return multinomial(chances_of(logits), 1);
  const auto [best, tokens] = logits.topk(std::min(sampling.top_k > 0 ? sampling.top_k : INT64_MAX, logits.numel()));
  Tensor chances = chances_of(best);
  if (sampling.top_p < 1) chances = chances.masked_fill(chances.cumsum(0) - chances > sampling.top_p, 0);
  return tokens.gather(0, multinomial(chances, 1));
}

template <class Model>
void decode_with(const Model& model, const std::vector<std::int64_t>& prompt, std::int64_t count,
                 const Sampling& sampling, const std::function<bool(std::int64_t)>& take) {
  const ag::NoGradGuard no_grad;
  const ag::Device device = model.parameters().front().device();
  const std::int64_t last = std::ssize(prompt) - 1;
  const std::int64_t unit = device.is_cuda() ? room_unit : 1;
  const ag::models::StaticCache cache = model.make_cache(1, (last + count + unit - 1) / unit * unit);
  const Tensor ids = ag::tensor(prompt).to(device);

  const std::int64_t in_chunks = device.is_cuda() && last < short_prompt ? 0 : last;
  for (std::int64_t start = 0; start < in_chunks; start += chunk) {
    const std::int64_t end = std::min(start + chunk, in_chunks);
    static_cast<void>(
        model.next_logits(ids.slice(0, start, end).unsqueeze(0), cache, ag::arange(start, end, {.device = device})));
  }

  const Tensor token = ag::zeros({1}, {ag::int64, device});
  const Tensor position = ag::full({1}, in_chunks, {ag::int64, device});
  const double penalty = sampling.repetition_penalty;
  const Tensor seen =
      penalty == 1 ? Tensor{} : ag::zeros({model.config().vocab_size}, {.device = device}).scatter(0, ids, 1);
  auto step = ag::compile(
      [&] {
        Tensor logits = model.next_logits(token.unsqueeze(0), cache, position)[0];
        if (seen.defined()) {
          seen.scatter_(0, token, 1);
          logits = logits.to(ag::float32);
          logits = where(seen > 0, where(logits < 0, logits * penalty, logits / penalty), logits);
        }
        const Tensor next = sampling.temperature > 0 ? draw(logits, sampling) : logits.argmax(0, {.keepdim = true});
        token.copy_(next);
        position.add_(1);
        return where(logits.gather(0, next).isfinite(), next, -1);
      },
      {.assume_static = true});

  for (std::int64_t i = in_chunks; i < last; ++i) {
    token.copy_(ids[i]);
    step();
  }
  token.copy_(ids[last]);
  ag::manual_seed(sampling.seed);
  for (std::int64_t made = 0; made < count;) {
    std::vector<Tensor> tokens(device.is_cuda() && made > 0 ? std::min(burst, count - made) : 1);
    std::ranges::generate(tokens, std::ref(step));
    made += std::ssize(tokens);
    for (const std::int64_t id : cat(tokens).tolist<std::int64_t>()) {
      if (id < 0) throw ag::Error("the model gave NaN or infinity; its weights are damaged, or need --dtype float32");
      if (!take(id)) return;
    }
  }
}

}  // namespace

void decode(const LanguageModel& model, const std::vector<std::int64_t>& prompt, std::int64_t count,
            const Sampling& sampling, const std::function<bool(std::int64_t)>& take) {
  std::visit([&](const auto& one) { decode_with(one, prompt, count, sampling, take); }, model);
}

}  // namespace programs
