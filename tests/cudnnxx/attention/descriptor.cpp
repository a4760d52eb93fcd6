#include <limits>

#include "harness.hpp"

using cx::AttentionDescriptor;
using cx::half;
using cx::heads_first;
using cx::tokens_first;
using Dims = cx::Dims<4>;

TEST_CASE("the usual layouts of attention's tensors", "[attention]") {
  const cx::HeadsShape shape{.batch = 2, .heads = 6, .length = 5, .head_size = 8};
  CHECK(heads_first<half>(shape).strides() == Dims{240, 40, 8, 1});
  CHECK(tokens_first<half>(shape).dims() == Dims{2, 6, 5, 8});
  CHECK(tokens_first<half>(shape).strides() == Dims{240, 8, 48, 1});
  CHECK(cx::attention_bias<half>({.queries = 5, .keys = 7}).dims() == Dims{1, 1, 5, 7});

  const auto grouped = cx::packed_qkv<half>(shape, 2);
  CHECK(grouped.q.strides() == Dims{400, 8, 80, 1});
  CHECK(grouped.k.strides() == grouped.q.strides());
  CHECK(grouped.v.dims() == Dims{2, 2, 5, 8});
  CHECK(grouped.k_offset == 48);
  CHECK(grouped.v_offset == 64);
  CHECK(grouped.size == 800);
  CHECK(cx::packed_qkv<half>(shape).size == 3 * 480);

  CHECK_THROWS_WITH(tokens_first<half>({2, 0, 5, 8}), ContainsSubstring("[2, 0, 5, 8]"));
  CHECK_THROWS_AS(cx::packed_qkv<half>(shape, 0), cx::InvalidArgument);
  CHECK_THROWS_WITH(cx::packed_qkv<half>(shape, 7), ContainsSubstring("7 key heads"));
  CHECK_THROWS_WITH(cx::packed_qkv<half>({1, (std::int64_t{1} << 62) - 1, 1, 1}), ContainsSubstring("63 bits"));
}

TEST_CASE("an attention's outputs follow from its inputs", "[attention]") {
  const auto k = heads_first<half>({2, 2, 7, 16});
  const auto v = heads_first<half>({2, 3, 7, 24});
  const AttentionDescriptor attention{tokens_first<half>({2, 6, 5, 16}), k, v};
  CHECK(attention.output() == tokens_first<half>({2, 6, 5, 24}));
  CHECK(attention.log_sum_exp() == heads_first<float>({2, 6, 5, 1}));
  CHECK(attention.scale() == 0.25);

  const auto other = heads_first<half>({2, 6, 5, 24});
  CHECK(AttentionDescriptor{heads_first<half>({2, 6, 5, 16}), k, v}.output() == other);
  CHECK(attention.with_output(other).output() == other);
  CHECK_THROWS_WITH(attention.with_output(v), ContainsSubstring("output must have the shape [2, 6, 5, 24]"));
}

TEST_CASE("an attention whose shapes disagree throws", "[attention]") {
  const auto x = heads_first<half>({2, 4, 5, 16});
  const auto with_keys = [&](const cx::HeadsShape<>& k) { return AttentionDescriptor{x, heads_first<half>(k), x}; };
  CHECK_THROWS_WITH(with_keys({3, 4, 5, 16}), ContainsSubstring("same batch"));
  CHECK_THROWS_WITH(with_keys({2, 3, 5, 16}), ContainsSubstring("heads of q must be a multiple"));
  CHECK_THROWS_WITH(with_keys({2, 4, 6, 16}), ContainsSubstring("same length"));
  CHECK_THROWS_WITH(with_keys({2, 4, 5, 8}), ContainsSubstring("same head size") && ContainsSubstring("[2, 4, 5, 8]"));
  CHECK_THROWS_AS(AttentionDescriptor(x, x, heads_first<half>({1, 4, 5, 16})), cx::InvalidArgument);
  CHECK_THROWS_AS(AttentionDescriptor(x, x, heads_first<half>({2, 8, 5, 16})), cx::InvalidArgument);

  for (const cx::AttentionBiasShape<> bias :
       {cx::AttentionBiasShape<>{3, 4, 5, 5}, {2, 2, 5, 5}, {2, 4, 4, 5}, {2, 4, 5, 1}}) {
    CHECK_THROWS_WITH(AttentionDescriptor(x, x, x, cx::attention_bias<half>(bias)),
                      ContainsSubstring("scores' shape [2, 4, 5, 5]"));
  }
}

TEST_CASE("an attention whose options are out of range throws", "[attention]") {
  const auto x = heads_first<half>({2, 4, 5, 16});
  using Dropping = AttentionDescriptor<half, cx::AttentionFeatures{.dropout = true}>;
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  for (const double dropout : {-0.1, 1.0, nan}) {
    CHECK_THROWS_WITH(Dropping(x, x, x, {.dropout = dropout}), ContainsSubstring("at least 0 and below 1"));
  }
  for (const double scale : {1e300, nan}) {
    CHECK_THROWS_WITH(Dropping(x, x, x, {.scale = scale}), ContainsSubstring("scale must be"));
  }
  CHECK_THROWS_WITH(AttentionDescriptor(x, x, x, {.dropout = 0.1}), ContainsSubstring("needs a seed"));
}

TEST_CASE("an attention prints all that defines it", "[attention]") {
  const auto x = heads_first<half>({1, 1, 2, 16});
  const std::string tensor = x.to_string();
  constexpr cx::AttentionFeatures all{.bias = true, .bias_gradient = true, .padding = true, .dropout = true};
  const AttentionDescriptor<half, all> attention{
      x, x, x, cx::attention_bias<half>({1, 1, 2, 2}), {.causal = cx::Causal::bottom_right, .dropout = 0.5}};
  CHECK(fmt::format("{}", attention) ==
        fmt::format("bottom-right causal attention of q {0}, k {0}, v {0} to y {0}, scale 0.25, bias half strided "
                    "[1, 1, 2, 2] by [4, 4, 2, 1] with its gradient, padded, dropout 0.5",
                    tensor));
}
