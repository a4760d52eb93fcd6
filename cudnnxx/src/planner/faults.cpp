#include "planner/faults.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "planner/filter.hpp"

namespace cudnnxx::detail {

namespace {

/// From the first up to, and without, the second.
template <class T>
struct Range {
  T from;
  T until;

  [[nodiscard]] bool holds(const T& value) const { return from <= value && value < until; }
};

constexpr int any_later = std::numeric_limits<int>::max();
constexpr Version unfixed{any_later};

using Condition = std::function<bool(const Subject&)>;

enum class Remedy {
  bar,
  check,  ///< some of its kernels are right, and the others fail every check
  note,   ///< for the policy to decide
};

struct Fault {
  /// For the user, who sees it if no other engine fits.
  std::string_view reason;
  Condition subject;
  /// Empty for every engine.
  std::function<bool(const Candidate&)> engine;
  Range<Version> cudnn{{}, unfixed};
  Range<int> architectures{0, any_later};
  Remedy remedy = Remedy::bar;
  /// What cuDNN's notes leave out.
  Numerics numerics;
  std::string_view source;
};

template <class Kind>
Condition where(bool (*holds)(const Kind&)) {
  return [holds](const Subject& subject) {
    const auto* problem = std::get_if<Kind>(&subject);
    return problem != nullptr && holds(*problem);
  };
}

constexpr auto convolution = where<ConvolutionProblem>;

Condition attention(bool (*holds)(const Attention&) = nullptr) {
  return [holds](const Subject& subject) {
    const auto* call = std::get_if<AttentionCall>(&subject);
    return call != nullptr && (holds == nullptr || holds(call->attention));
  };
}

Condition attention_backward(bool (*holds)(const AttentionCall&)) {
  return [holds](const Subject& subject) {
    const auto* call = std::get_if<AttentionCall>(&subject);
    return call != nullptr && call->pass == AttentionPass::backward && holds(*call);
  };
}

auto named(std::vector<std::string_view> names) {
  return [names = std::move(names)](const Candidate& engine) {
    return std::ranges::any_of(names, [&](std::string_view name) { return covers(name, engine.name); });
  };
}

/// Nothing if the engine's name does not give it.
std::optional<std::int64_t> knob_of(const Candidate& engine, int type) {
  for (const auto& [given, value] : choice_in(engine.name).value_or(EngineChoice{}).knobs) {
    if (given == type) return value;
  }
  return std::nullopt;
}

// By number, since cuDNN deprecates the names.
constexpr int split_k = 0;
constexpr int load_c = 22;
constexpr int workspace = 25;

bool is_misaligned(const Layout& layout) { return layout.alignment() != Alignment{}; }

template <Direction direction>
bool in_half_type(const ConvolutionProblem& p) {
  return p.direction == direction && size_of(p.input.type()) == 2;
}

bool has_odd_channels(const Layout& filter) { return filter.dim(0) % 8 != 0 || filter.dim(1) % 8 != 0; }

bool is_product_of_odd_half_rows(const ConvolutionProblem& p) {
  const Layout& w = p.filter;
  return size_of(w.type()) == 2 && std::cmp_equal(w.count(), w.dim(0) * w.dim(1)) && has_odd_channels(w);
}

bool is_bias_and_relu(const Epilogue& e) { return e.kinds == std::vector<std::string>{"add", "relu"}; }

bool is_forward(const ConvolutionProblem& p) { return p.direction == Direction::forward; }

bool is_precompiled(const Candidate& engine) { return !engine.compiles; }

bool shares_a_factor(const MatrixProduct& p) {
  return !std::ranges::equal(p.a.dims().first(p.a.rank() - 2), p.b.dims().first(p.b.rank() - 2));
}

bool rounds_odd_rows(const MatrixProduct& p) {
  return size_of(p.result.type()) == 2 && std::ranges::any_of(std::array{p.a, p.b, p.result}, [](const Layout& matrix) {
           return is_misaligned(matrix) || std::max(matrix.strides().end()[-2], matrix.strides().back()) % 8 != 0;
         });
}

std::pair<std::int64_t, std::int64_t> head_sizes(const Attention& a) { return {a.q.dim(3), a.v.dim(3)}; }
std::int64_t largest_head(const Attention& a) { return std::max(a.q.dim(3), a.v.dim(3)); }
/// The one pair of unequal sizes above 128 that cuDNN has kernels of its own for.
bool has_latent_heads(const Attention& a) { return a.q.dim(3) == 192 && a.v.dim(3) == 128; }

bool decodes_groups_causally(const Attention& a) {
  return a.q.dim(2) == 1 && a.options.causal != Causal::none && std::min(a.k.dim(1), a.v.dim(1)) < a.q.dim(1);
}

bool spans_31_bits(const Attention& a) {
  return std::ranges::any_of(std::array{a.q, a.k, a.v, a.output(), a.bias.value_or(a.q)}, [](const Layout& layout) {
    return std::max(layout.size(), layout.count()) >= std::size_t{1} << 31;
  });
}

constexpr std::string_view measured = "measured on Hopper";
constexpr std::string_view frontend = "cudnn-frontend 1.23, node/sdpa_support_surface.h";
constexpr std::string_view frontend_backward = "cudnn-frontend 1.23, node/scaled_dot_product_flash_attention.h";
constexpr std::string_view transformer_engine = "TransformerEngine, common/fused_attn/fused_attn.cpp";

/// The first row that applies gives the reason, so what the hardware lacks comes before what cuDNN gets wrong.
const std::vector<Fault>& table() {
  static const std::vector<Fault> faults{
      {.reason = "bfloat16 convolution needs Ampere or later",
       .subject = convolution([](const auto& p) { return p.input.type() == CUDNN_DATA_BFLOAT16; }),
       .architectures = {0, 80},
       .source = "cuDNN 9.19's engines for Turing"},
      {.reason = "gives wrong values for large 3-D convolutions before cuDNN 9.15",
       .subject = convolution([](const auto& p) { return is_forward(p) && p.convolution.rank == 3; }),
       .engine = named({"eng23"}),
       .cudnn = {{9, 8}, {9, 15}},
       .source = "github.com/pytorch/pytorch/issues/163539; measured on Hopper"},
      {.reason = "can give wrong data gradients for 3-D convolutions",
       .subject = convolution(
           [](const auto& p) { return p.direction == Direction::backward_data && p.convolution.rank == 3; }),
       .engine = named({"eng23"}),
       .source = "github.com/pytorch/pytorch/pull/171747"},
      {.reason = "varies from run to run on this GPU in cuDNN 9.23",
       .subject = convolution(is_forward),
       .engine = named({"eng5"}),
       .cudnn = {{9, 23, 1}, {9, 24}},
       .architectures = {86, 87},
       .source = "github.com/pytorch/pytorch/pull/189207"},
      {.reason = "can access memory out of bounds on this GPU",
       .subject = convolution(is_forward),
       .engine = named({"eng58", "eng63"}),
       .architectures = {120, 121},
       .source = "github.com/pytorch/pytorch/pull/190112"},
      {.reason = "gives wrong values if the padding differs between the ends",
       .subject = convolution(pads_unevenly),
       .engine = [](const Candidate& c) { return c.numerics.fft || c.numerics.winograd; },
       .source = measured},
      {.reason = "gives wrong values if the padding differs between the ends",
       .subject =
           convolution([](const auto& p) { return p.direction == Direction::backward_filter && pads_unevenly(p); }),
       .engine = [](const Candidate& c) { return !c.numerics.tensor_cores; },
       .source = measured},
      {.reason = "can hang if the padding differs between the ends, and dy is larger than dx",
       .subject = convolution(
           [](const auto& p) { return p.direction == Direction::backward_data && pads_unevenly(p) && grows(p); }),
       .engine = [](const Candidate& c) { return c.numerics.tensor_cores; },
       .source = measured},
      // The knob tells these engines apart with and without an epilogue.
      {.reason = "gives 0 for a result that is minus infinity in half",
       .subject = convolution([](const auto& p) { return is_forward(p) && p.input.type() == CUDNN_DATA_HALF; }),
       .engine = [](const Candidate& c) { return knob_of(c, load_c).has_value(); },
       .source = measured},
      {.reason = "faults on a float operand that is not aligned to 16 bytes",
       .subject = convolution([](const auto& p) {
         return p.direction == Direction::backward_filter && p.input.type() == CUDNN_DATA_FLOAT &&
                std::ranges::any_of(std::array{p.input, p.filter, p.output}, is_misaligned);
       }),
       .engine = named({"eng67"}),
       .source = measured},
      {.reason = "rounds its partial sums to the half type",
       .subject = convolution(in_half_type<Direction::backward_filter>),
       .engine =
           [](const Candidate& c) {
             return covers("eng47", c.name) ? knob_of(c, split_k) != 1 : covers("eng61", c.name);
           },
       .remedy = Remedy::note,
       .numerics = {.reduced_precision_reduction = true},
       .source = measured},
      {.reason = "rounds its partial sums to the half type",
       .subject = convolution(in_half_type<Direction::backward_data>),
       .engine = [](const Candidate& c) { return covers("eng2", c.name) && is_precompiled(c); },
       .remedy = Remedy::note,
       .numerics = {.reduced_precision_reduction = true},
       .source = measured},
      {.reason = "rounds its partial sums to the half type, as cuBLASLt does for rows that are not aligned",
       .subject = convolution(is_product_of_odd_half_rows),
       .engine = [](const Candidate& c) { return knob_of(c, workspace) && c.name.find(',') == std::string::npos; },
       .remedy = Remedy::note,
       .numerics = {.reduced_precision_reduction = true},
       .source = measured},
      {.reason = "takes only the filters that non-fused Winograd takes, and is as imprecise",
       .subject = convolution([](const auto& p) { return p.direction == Direction::backward_filter; }),
       .engine = named({"eng17"}),
       .remedy = Remedy::note,
       .numerics = {.winograd = true, .winograd_nonfused = true},
       .source = measured},
      {.reason = "faults if an operation after the convolution takes a number",
       .subject = where<Epilogue>([](const auto& e) { return e.has_numbers; }),
       .engine = is_precompiled,
       .source = measured},
      {.reason = "faults after an int8 convolution on an operand that is not aligned to 16 bytes",
       .subject = where<Epilogue>([](const auto& e) { return e.filter.type() == CUDNN_DATA_INT8 && !e.is_aligned; }),
       .engine = is_precompiled,
       .source = measured},
      // This engine gives a filter of one tap to cuBLASLt, whose general kernels drop a NaN.
      {.reason = "drops a NaN in the ReLU, in float or if the channels are no multiples of 8",
       .subject = where<Epilogue>([](const auto& e) {
         return is_bias_and_relu(e) && (size_of(e.filter.type()) != 2 || has_odd_channels(e.filter));
       }),
       .engine = named({"eng39"}),
       .source = measured},
      {.reason = "may drop a NaN in the ReLU",
       .subject = where(is_bias_and_relu),
       .engine = named({"eng39"}),
       .architectures = {0, 90},
       .remedy = Remedy::check,
       .source = measured},
      {.reason = "may take another activation for a ReLU, as it does after a matrix product",
       .subject = where<Epilogue>([](const auto& e) { return e.kinds.back() != "add" && e.kinds.back() != "relu"; }),
       .engine = named({"eng39"}),
       .remedy = Remedy::check,
       .source = measured},
      {.reason = "rounds to the half type before its last addition",
       .subject = where<Epilogue>([](const auto& e) {
         return size_of(e.filter.type()) == 2 && e.kinds == std::vector<std::string>{"add", "add"};
       }),
       .engine = named({"eng39"}),
       .remedy = Remedy::note,
       .numerics = {.reduced_precision_reduction = true},
       .source = measured},
      // Seen with a cast to FP8 before it, which graph/danger_operations.cpp also refuses: either may be the cause.
      {.reason = "can hang on a convolution in FP8 that is not channels last",
       .subject = convolution([](const auto& p) {
         return is_forward(p) && is_float8(p.input.type()) && (p.input.strides()[1] != 1 || p.filter.strides()[1] != 1);
       }),
       .engine = named({"eng4"}),
       .source = measured},
      // 9.14 is wrong and 9.19 is right.
      {.reason = "reads past a factor that a batch of products shares, before cuDNN 9.19",
       .subject = where(shares_a_factor),
       .engine = is_precompiled,
       .cudnn = {{}, {9, 19}},
       .source = measured},
      // They are cuBLASLt's. A check could miss this in a long sum, whose bound is wide.
      {.reason = "can add up partial sums in a half type, if a matrix has rows that are not aligned to 16 bytes",
       .subject = where(rounds_odd_rows),
       .engine = is_precompiled,
       .source = measured},
      {.reason = "divides by the wrong count if the padding differs between the ends",
       .subject = where<AveragePooling>([](const auto& p) { return p.counts_uneven_padding; }),
       .engine = is_precompiled,
       .source = measured},
      {.reason = "fails to run without the forward pass's operands",
       .subject = where<AveragePooling>([](const auto& p) { return p.is_backward; }),
       .engine = is_precompiled,
       .source = measured},
      // A race, which a check could miss.
      {.reason = "gives a dscale that is wrong on some runs, by as much as one sample's share",
       .subject = [](const Subject& subject) { return std::holds_alternative<InstanceNormBackward>(subject); },
       .engine = named({"eng0"}),
       .source = measured},

      {.reason = "attention needs Ampere or later",
       .subject = attention(),
       .architectures = {0, 80},
       .source = frontend},
      {.reason = "attention is faulty in cuDNN 9.10.0 and 9.10.1",
       .subject = attention(),
       .cudnn = {{9, 10, 0}, {9, 10, 2}},
       .source = frontend},
      {.reason = "attention on this GPU needs cuDNN 9.18.1 or later",
       .subject = attention(),
       .cudnn = {{}, {9, 18, 1}},
       .architectures = {120, 121},
       .source = transformer_engine},
      {.reason = "a head size above 128 needs Hopper, or cuDNN 9.10.2 or later",
       .subject = attention([](const auto& a) { return largest_head(a) > 128; }),
       .cudnn = {{}, {9, 10}},
       .architectures = {80, 90},
       .source = frontend},
      {.reason = "a head size above 256 needs cuDNN 9.10.2 or later",
       .subject = attention([](const auto& a) { return largest_head(a) > 256; }),
       .cudnn = {{}, {9, 10}},
       .architectures = {90, 100},
       .source = frontend},
      // The release notes name no GPU. The tests show that Hopper's results are right.
      {.reason = "a causal mask over one query gives wrong values if query heads share keys",
       .subject = attention(decodes_groups_causally),
       .architectures = {0, 90},
       .source = "cuDNN 9.18.1's release notes, known issues"},
      {.reason = "a causal mask over one query gives wrong values if query heads share keys",
       .subject = attention(decodes_groups_causally),
       .architectures = {100, any_later},
       .source = "cuDNN 9.18.1's release notes, known issues"},
      {.reason = "sinks need cuDNN 9.13 or later",
       .subject = attention([](const auto& a) { return a.features.sinks; }),
       .cudnn = {{}, {9, 13}},
       .source = frontend_backward},
      {.reason = "sinks need room for at least two queries if q is ragged, and in the backward pass",
       .subject = attention([](const auto& a) { return a.features.sinks && a.q.dim(2) == 1; }),
       .source = frontend},
      {.reason = "ragged batches need Hopper, or cuDNN 9.18.1 or later",
       .subject = attention([](const auto& a) { return a.features.ragged; }),
       .cudnn = {{}, {9, 18, 1}},
       .architectures = {80, 90},
       .source = frontend},
      {.reason = "attention in FP8 needs Hopper or later",
       .subject = attention([](const auto& a) { return is_float8(a.q.type()); }),
       .architectures = {80, 90},
       .source = frontend},
      {.reason = "on Hopper, attention in FP8 has no bottom-right causal mask",
       .subject =
           attention([](const auto& a) { return is_float8(a.q.type()) && a.options.causal == Causal::bottom_right; }),
       .architectures = {90, 100},
       .source = frontend},
      {.reason = "on Hopper, attention in FP8 needs at least two queries",
       .subject = attention([](const auto& a) { return is_float8(a.q.type()) && a.q.dim(2) == 1; }),
       .architectures = {90, 100},
       .source = measured},
      {.reason = "on Hopper, attention in FP8 can hang with a window if it is padded or has more queries than keys",
       .subject =
           attention([](const auto& a) { return is_float8(a.q.type()) && a.features.padding && a.options.window; }),
       .architectures = {90, 100},
       .source = "github.com/NVIDIA/cudnn-frontend/pull/1069"},
      {.reason = "attention in FP8 gives wrong values with a soft cap",
       .subject = attention([](const auto& a) { return is_float8(a.q.type()) && a.options.soft_cap; }),
       .source = measured},
      // More fail at launch, as they are dimensions of the kernels' grids.
      {.reason = "the batch and the heads must each be at most 65535",
       .subject = attention([](const auto& a) { return std::max(a.q.dim(0), a.q.dim(1)) > 65535; }),
       .source = measured},
      // The kernels find each row's largest score, and apply the masks, before they scale.
      {.reason = "the scale must be above 0",
       .subject = attention([](const auto& a) { return static_cast<float>(a.scale()) <= 0; }),
       .source = measured},

      {.reason = "on Ampere and Ada, the backward pass takes a head size of at most 128",
       .subject = attention_backward([](const auto& c) { return largest_head(c.attention) > 128; }),
       .architectures = {80, 90},
       .source = frontend_backward},
      {.reason = "the backward pass takes a head size of at most 256",
       .subject = attention_backward([](const auto& c) { return largest_head(c.attention) > 256; }),
       .source = frontend_backward},
      {.reason = "on Blackwell, the backward pass takes a head size of at most 128, or 192 for q and k with 128 for v",
       .subject = attention_backward(
           [](const auto& c) { return largest_head(c.attention) > 128 && !has_latent_heads(c.attention); }),
       .architectures = {100, any_later},
       .source = frontend_backward},
      {.reason = "on this GPU, the backward pass takes a head size of at most 128",
       .subject = attention_backward([](const auto& c) { return largest_head(c.attention) > 128; }),
       .architectures = {110, any_later},
       .source = frontend_backward},
      {.reason = "on Hopper, the backward pass is faulty for unequal head sizes from 128 up, other than 192 with 128",
       .subject = attention_backward([](const auto& c) {
         const auto [qk, v] = head_sizes(c.attention);
         return qk != v && std::min(qk, v) >= 128 && !has_latent_heads(c.attention);
       }),
       .cudnn = {{9, 11}, unfixed},
       .architectures = {90, 100},
       .source = transformer_engine},
      {.reason = "on Blackwell, a repeatable backward pass needs cuDNN 9.18 or later",
       .subject =
           attention_backward([](const auto& c) { return !c.accumulates_dq && !c.attention.features.bias_gradient; }),
       .cudnn = {{}, {9, 18}},
       .architectures = {100, 110},
       .source = frontend_backward},
      {.reason = "on Blackwell, the backward pass is not repeatable with dropout",
       .subject = attention_backward([](const auto& c) { return !c.accumulates_dq && c.attention.features.dropout; }),
       .architectures = {100, 110},
       .source = frontend_backward},
      {.reason = "on this GPU, the backward pass of a ragged batch is not repeatable",
       .subject = attention_backward([](const auto& c) { return !c.accumulates_dq && c.attention.features.ragged; }),
       .architectures = {80, 90},
       .source = frontend_backward},
      {.reason = "on this GPU, the backward pass of a ragged batch is not repeatable",
       .subject = attention_backward([](const auto& c) { return !c.accumulates_dq && c.attention.features.ragged; }),
       .architectures = {120, 130},
       .source = frontend_backward},
      {.reason = "a bias's gradient comes out wrong with a soft cap and a window, so neither is allowed",
       .subject = attention_backward([](const auto& c) {
         return c.attention.features.bias_gradient && (c.attention.options.soft_cap || c.attention.options.window);
       }),
       .source = measured},
      {.reason = "the gradient of sinks comes out wrong with dropout",
       .subject =
           attention_backward([](const auto& c) { return c.attention.features.sinks && c.attention.features.dropout; }),
       .source = measured},
      {.reason = "a bias that all queries share cannot have a gradient",
       .subject = attention_backward([](const auto& c) {
         return c.attention.features.bias_gradient && c.attention.bias->dim(2) != c.attention.q.dim(2);
       }),
       .source = measured},
      // Past this, dq and dk come out wrong, with no error.
      {.reason = "in the backward pass, each tensor must span fewer than 2^31 elements",
       .subject = attention_backward([](const auto& c) { return spans_31_bits(c.attention); }),
       .source = measured},
  };
  return faults;
}

}  // namespace

bool pads_unevenly(const ConvolutionProblem& p) { return p.convolution.padding != p.convolution.padding_end; }

bool grows(const ConvolutionProblem& p) {
  return !std::ranges::equal(p.output.dims().subspan(2), p.input.dims().subspan(2), std::less_equal{});
}

std::vector<Candidate> vetted(const Subject& subject, const Target& target,
                              const std::function<std::vector<Candidate>()>& list) {
  const auto told = [](const Fault& fault) { return fmt::format("{} ({})", fault.reason, fault.source); };
  std::vector<const Fault*> of_engines;
  for (const Fault& fault : table()) {
    if (!fault.cudnn.holds(target.cudnn) || !fault.architectures.holds(target.architecture)) continue;
    if (!fault.subject(subject)) continue;
    if (!fault.engine) return {refusal(told(fault))};
    of_engines.push_back(&fault);
  }
  std::vector<Candidate> engines = list();
  for (Candidate& engine : engines) {
    for (const Fault* fault : of_engines) {
      if (engine.fault || !fault->engine(engine)) continue;
      if (fault->remedy == Remedy::bar) engine = refusal(told(*fault), engine.name);
      engine.is_unproven |= fault->remedy == Remedy::check;
      engine.numerics = combined(engine.numerics, fault->numerics);
    }
  }
  return engines;
}

}  // namespace cudnnxx::detail
