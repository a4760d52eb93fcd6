#include <malloc.h>

#include <cmath>
#include <limits>

#include <cudnnxx/cudnnxx.hpp>

#include "support/test.hpp"

namespace cx = cudnnxx;

TEST_CASE("packed formats give their strides and sizes") {
  CHECK(cx::TensorDescriptor<float, cx::NCW>{{.n = 2, .c = 3, .w = 5}}.strides() == cx::Dims<3>{15, 5, 1});
  CHECK(cx::TensorDescriptor<float, cx::NWC>{{.n = 2, .c = 3, .w = 5}}.strides() == cx::Dims<3>{15, 1, 3});
  CHECK(cx::TensorDescriptor<float, cx::NCHW>{{2, 3, 4, 5}}.strides() == cx::Dims<4>{60, 20, 5, 1});
  CHECK(cx::TensorDescriptor<float, cx::NHWC>{{2, 3, 4, 5}}.strides() == cx::Dims<4>{60, 1, 15, 3});
  CHECK(cx::TensorDescriptor<float, cx::NCDHW>{{2, 3, 4, 5, 6}}.strides() == cx::Dims<5>{360, 120, 30, 6, 1});
  CHECK(cx::TensorDescriptor<float, cx::NDHWC>{{2, 3, 4, 5, 6}}.strides() == cx::Dims<5>{360, 1, 90, 18, 3});
  CHECK(cx::FilterDescriptor<float, cx::NHWC>{{.k = 8, .c = 3, .r = 2, .s = 5}}.strides() == cx::Dims<4>{30, 1, 15, 3});

  const cx::TensorDescriptor<cx::half, cx::NHWC> tensor{{.n = 2, .c = 3, .h = 4, .w = 5}};
  CHECK(tensor.size() == 120);
  CHECK(tensor.size_bytes() == 240);
  CHECK(tensor.shape().h == 4);
}

TEST_CASE("a strided tensor's size spans its gaps") {
  const cx::TensorDescriptor<double, cx::Strided<3>> tensor{{2, 3, 4}, {100, 10, 2}};
  CHECK(tensor.size() == 100 + 20 + 6 + 1);
  CHECK(cx::TensorDescriptor<float, cx::Strided<1>>{{7}, {3}}.size() == 19);
}

TEST_CASE("sizes are 64-bit and checked for overflow") {
  using Volume = cx::TensorDescriptor<float, cx::NCDHW>;
  const Volume large{{1, 32, 512, 512, 256}};
  CHECK(large.size_bytes() == std::size_t{1} << 33);
  CHECK_THROWS_AS(large.native(), cx::NotSupported);

  constexpr std::int64_t huge = std::int64_t{1} << 31;
  CHECK_THROWS_WITH((Volume{{huge, huge, huge, huge, 1}}), ContainsSubstring("63 bits"));
  CHECK_THROWS_WITH((Volume{{huge, huge, 1, 1, 1}}), ContainsSubstring("63 bits"));
  CHECK_THROWS_WITH((cx::TensorDescriptor<float, cx::Strided<2>>{{huge, 2}, {huge * huge, 1}}),
                    ContainsSubstring("63 bits"));
}

TEST_CASE("bad dimensions, strides and alignments are named") {
  using Image = cx::TensorDescriptor<float, cx::NCHW>;
  CHECK_THROWS_WITH((Image{{0, 3, 4, 5}}), ContainsSubstring("at least 1, but they are [0, 3, 4, 5]"));
  CHECK_THROWS_AS((cx::FilterDescriptor<float, cx::NCHW>{{1, -3, 4, 5}}), cx::InvalidArgument);
  CHECK_THROWS_WITH((cx::TensorDescriptor<float, cx::Strided<2>>{{2, 2}, {2, 0}}), ContainsSubstring("stride"));
  CHECK_THROWS_WITH((Image{{1, 1, 1, 1}, cx::Alignment{12}}), ContainsSubstring("power of two"));
  CHECK_THROWS_WITH((Image{{1, 1, 1, 1}, cx::Alignment{2}}), ContainsSubstring("4 bytes of one float"));
  CHECK(Image{{1, 1, 1, 1}, cx::Alignment{256}}.alignment().bytes == 16);
}

TEST_CASE("the native descriptors say the same as the typed ones") {
  cudnnDataType_t type{};
  int rank = 0;
  std::array<int, 4> first{}, second{}, third{};

  const cx::TensorDescriptor<cx::bfloat16, cx::NWC> tensor{{.n = 2, .c = 3, .w = 5}};
  cx::check(cudnnGetTensorNdDescriptor(tensor.native(), 4, &type, &rank, first.data(), second.data()), "reading");
  CHECK(type == CUDNN_DATA_BFLOAT16);
  CHECK(first == std::array{2, 3, 1, 5});
  CHECK(second == std::array{15, 1, 15, 3});

  const cx::FilterDescriptor<double, cx::NHWC> filter{{8, 4, 3, 2}};
  cudnnTensorFormat_t format{};
  cx::check(cudnnGetFilterNdDescriptor(filter.native(), 4, &type, &format, &rank, first.data()), "reading");
  CHECK(type == CUDNN_DATA_DOUBLE);
  CHECK(format == CUDNN_TENSOR_NHWC);
  CHECK(first == std::array{8, 4, 3, 2});

  const cx::ConvolutionDescriptor<float> convolution{
      {.padding = {1, 2}, .stride = {3, 4}, .dilation = {5, 6}, .groups = 7}};
  cudnnConvolutionMode_t mode{};
  cx::check(cudnnGetConvolutionNdDescriptor(convolution.native(), 2, &rank, first.data(), second.data(), third.data(),
                                            &mode, &type),
            "reading");
  CHECK(std::array{first[0], first[1], second[0], second[1], third[0], third[1]} == std::array{1, 2, 3, 4, 5, 6});
  CHECK(mode == CUDNN_CROSS_CORRELATION);
  int groups = 0;
  cx::check(cudnnGetConvolutionGroupCount(convolution.native(), &groups), "reading");
  CHECK(groups == 7);

  const cx::ConvolutionDescriptor<float> uneven{{.padding = {0, 0}, .padding_end = {{1, 1}}}};
  CHECK_THROWS_WITH(uneven.native(), ContainsSubstring("asymmetric"));
}

TEST_CASE("a setter that fails inside a constructor leaks nothing") {
  const auto bytes_after = [](int attempts) {
    int refused = 0;
    for (int i = 0; i < attempts; ++i) {
      try {
        // The typed layer lets this compute type through, and cuDNN's setter refuses it.
        static_cast<void>(cx::ConvolutionDescriptor<std::int64_t>{}.native());
      } catch (const cx::Error&) {
        ++refused;
      }
    }
    CHECK(refused == attempts);
    return mallinfo2().uordblks;
  };
  const std::size_t before = bytes_after(10);
  CHECK(bytes_after(1000) < before + 1000);
}

TEST_CASE("every element type has its own cuDNN type") {
  CHECK(cx::data_type_of<cx::half> == CUDNN_DATA_HALF);
  CHECK(cx::data_type_of<cx::bfloat16> == CUDNN_DATA_BFLOAT16);
  CHECK(cx::data_type_of<float> == CUDNN_DATA_FLOAT);
  CHECK(cx::data_type_of<double> == CUDNN_DATA_DOUBLE);
  CHECK(cx::data_type_of<std::int8_t> == CUDNN_DATA_INT8);
  CHECK(cx::data_type_of<std::uint8_t> == CUDNN_DATA_UINT8);
  CHECK(cx::data_type_of<std::int32_t> == CUDNN_DATA_INT32);
  STATIC_REQUIRE(std::is_same_v<decltype(cx::Blend<cx::half>::alpha), float>);
  STATIC_REQUIRE(std::is_same_v<decltype(cx::Blend<std::int8_t>::alpha), float>);
  STATIC_REQUIRE(std::is_same_v<decltype(cx::Blend<double>::beta), double>);
}

TEST_CASE("a convolution infers its output") {
  const cx::TensorDescriptor<float, cx::NHWC> x{{.n = 2, .c = 6, .h = 11, .w = 12}};
  const cx::FilterDescriptor<float, cx::NHWC> w{{.k = 4, .c = 3, .r = 3, .s = 2}};
  const cx::ConvolutionDescriptor<float> convolution{
      {.padding = {1, 0}, .padding_end = {{2, 3}}, .stride = {2, 3}, .dilation = {2, 1}, .groups = 2}};
  CHECK(convolution.output(x, w).shape() == cx::TensorShape<4>{.n = 2, .c = 4, .h = 5, .w = 5});

  const cx::TensorDescriptor<float, cx::Strided<3>> strided{{1, 2, 9}, {100, 40, 2}};
  const cx::FilterDescriptor<float, cx::NWC> taps{{.k = 5, .c = 2, .s = 9}};
  CHECK(cx::ConvolutionDescriptor<float, 1>{}.output(strided, taps) == cx::TensorDescriptor<float, cx::NWC>{{1, 5, 1}});
}

TEST_CASE("a convolution refuses shapes that disagree") {
  using Convolution = cx::ConvolutionDescriptor<float>;
  using Filter = cx::FilterDescriptor<float, cx::NCHW>;
  const cx::TensorDescriptor<float, cx::NCHW> x{{1, 6, 5, 5}};
  CHECK_THROWS_WITH(Convolution{}.output(x, Filter{{4, 3, 1, 1}}), ContainsSubstring("has 6 channels"));
  CHECK_THROWS_WITH(Convolution{{.groups = 2}}.output(x, Filter{{5, 3, 1, 1}}), ContainsSubstring("divide into 2"));
  CHECK_THROWS_WITH((Convolution{{.dilation = {1, 3}}}.output(x, Filter{{4, 6, 3, 3}})),
                    ContainsSubstring("dimension 1 the filter has 3 taps, 3 apart"));
  CHECK_THROWS_WITH((Convolution{{.padding = {-1, 0}}}), ContainsSubstring("padding must be from 0"));
  CHECK_THROWS_WITH((Convolution{{.stride = {1, 0}}}), ContainsSubstring("stride must be from 1"));
  CHECK_THROWS_WITH((Convolution{{.dilation = {0, 1}}}), ContainsSubstring("dilation must be from 1"));
  CHECK_THROWS_WITH((Convolution{{.groups = 0}}), ContainsSubstring("groups must be from 1"));
}

TEST_CASE("batch norm derives its parameter descriptor") {
  const cx::TensorDescriptor<cx::half, cx::NHWC> image{{8, 3, 4, 5}};
  CHECK(cx::BatchNormDescriptor{image}.parameters() == cx::TensorDescriptor<float, cx::NHWC>{{1, 3, 1, 1}});
  CHECK(cx::BatchNormDescriptor{image, {.mode = cx::BatchNormMode::per_activation}}.parameters() ==
        cx::TensorDescriptor<float, cx::NHWC>{{1, 3, 4, 5}});

  const cx::TensorDescriptor<double, cx::Strided<5>> volume{{2, 3, 4, 5, 6}, {9000, 1000, 100, 10, 1}};
  CHECK(cx::BatchNormDescriptor{volume}.parameters() == cx::TensorDescriptor<double, cx::NCDHW>{{1, 3, 1, 1, 1}});
}

TEST_CASE("batch norm keeps a valid epsilon and refuses any other") {
  const cx::TensorDescriptor<float, cx::NCHW> x{{8, 3, 4, 5}};
  CHECK(cx::BatchNormDescriptor{x, {.epsilon = 0}}.options().epsilon == 0);
  CHECK(cx::BatchNormDescriptor{x, {.epsilon = 1e-6}}.options().epsilon == 1e-6);
  const double bad = GENERATE(-1e-9, std::nan(""), std::numeric_limits<double>::infinity());
  CHECK_THROWS_WITH((cx::BatchNormDescriptor{x, {.epsilon = bad}}), ContainsSubstring("epsilon must be finite"));
}

TEST_CASE("descriptors and policies print through fmt") {
  const cx::TensorDescriptor<cx::half, cx::NHWC> x{{256, 64, 56, 56}};
  CHECK(fmt::format("{}", x) == "half NHWC [256, 64, 56, 56]");
  CHECK(fmt::format("{:>30}", x) == "   half NHWC [256, 64, 56, 56]");
  CHECK(fmt::format("{}", cx::TensorDescriptor<float, cx::Strided<2>>{{2, 3}, {8, 2}, cx::Alignment{4}}) ==
        "float strided [2, 3] by [8, 2] aligned to 4");
  CHECK(fmt::format("{}", cx::FilterDescriptor<double, cx::NCW>{{4, 2, 3}}) == "filter double NCW [4, 2, 3]");
  CHECK(
      fmt::format("{}", cx::ConvolutionDescriptor<float>{{.padding = {1, 1}, .padding_end = {{2, 2}}, .groups = 4}}) ==
      "2-D convolution in float, padding [1, 1] and [2, 2], stride [1, 1], 4 groups");
  CHECK(fmt::format("{}", cx::BatchNormDescriptor<cx::half, cx::NHWC, cx::BatchNormFusion::relu>{x}) ==
        "spatial batch norm + ReLU of half NHWC [256, 64, 56, 56], epsilon 1e-05");
  CHECK(fmt::format("{}", cx::Policy{.workspace_limit = 8, .deterministic = true}) ==
        "heuristics, at most 8 bytes, deterministic, allow_fft, allow_winograd");
}

TEMPLATE_TEST_CASE("every element type has descriptors", "", cx::half, cx::bfloat16, float, double, std::int8_t,
                   std::uint8_t, std::int32_t, std::int64_t) {
  const cx::TensorDescriptor<TestType, cx::NHWC> packed{{2, 3, 4, 5}};
  const cx::TensorDescriptor<TestType, cx::Strided<2>> strided{{2, 3}, {4, 1}};
  const cx::FilterDescriptor<TestType, cx::NCHW> filter{{2, 3, 1, 1}};
  CHECK(packed.size_bytes() == 120 * sizeof(TestType));
  CHECK(strided.size() == 7);
  CHECK(filter.size() == 6);
  if constexpr (std::same_as<TestType, std::int64_t>) {
    CHECK_THROWS_WITH(packed.native(), ContainsSubstring("no classic descriptor"));
  } else {
    CHECK(packed.native() != nullptr);
  }
}

TEST_CASE("a descriptor's errors point at the line that made it") {
  const auto check_line = [](const auto& make, cx::Location here = cx::Location::current()) {
    CHECK_THROWS_WITH(make(), ContainsSubstring(fmt::format("(at {}:{})", here.file_name(), here.line())));
  };
  const cx::TensorDescriptor<float, cx::NCHW> x{{1, 2, 3, 4}};
  const cx::FilterDescriptor<float, cx::NCHW> w{{1, 5, 1, 1}};
  const auto q = cx::heads_first<cx::half>({1, 2, 8, 8});
  check_line([] { return cx::TensorDescriptor<float, cx::NCHW>{{1, 0, 3, 4}}; });
  check_line([] { return cx::TensorDescriptor<float, cx::Strided<1>>{{1}, {0}}; });
  check_line([] { return cx::FilterDescriptor<float, cx::NCHW>{{1, 0, 3, 4}}; });
  check_line([] { return cx::ConvolutionDescriptor<float>{{.groups = 0}}; });
  check_line([] { return cx::TransposedConvolutionDescriptor<float>{{.output_padding = {1, 1}}}; });
  check_line([&] { return cx::ConvolutionDescriptor<float>{}.output(x, w); });
  check_line([&] { return cx::BatchNormDescriptor{x, {.epsilon = -1}}; });
  check_line([&] { return cx::AttentionDescriptor{q, q, q, {.dropout = 2}}; });
  check_line([] { return cx::packed_qkv<cx::half>({1, 2, 8, 8}, 3); });
  check_line([] { return cx::DeviceSpan<float>{}.subspan(1); });
}
