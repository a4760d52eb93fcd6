// Shapes, descriptions and refusals, none of which needs a GPU.

#include "harness.hpp"

namespace testing {
namespace {

using Image = cx::TensorDescriptor<float, cx::NHWC>;
using Lstm = cx::RnnDescriptor<float, cx::RnnCell::lstm>;
using Gru = cx::RnnDescriptor<float, cx::RnnCell::gru>;

const cx::HandleView no_handle{nullptr};

Image image() { return Image{{2, 6, 9, 8}}; }

/// The message of the `InvalidArgument` that `action` throws, which must point at this file.
std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const cx::InvalidArgument& error) {
    CHECK(error.where().file_name() == std::string{__FILE__});
    return std::string{error.message()};
  }
  return "nothing was thrown";
}

#define CHECK_REFUSED(text, ...) CHECK_THAT(refusal([&] { static_cast<void>(__VA_ARGS__); }), ContainsSubstring(text))

TEST_CASE("each family infers its output") {
  CHECK(cx::PoolingDescriptor{image(), {.window = {2, 3}}}.output() == Image{{2, 6, 4, 2}});
  CHECK(cx::PoolingDescriptor{image(), {.window = {2, 3}, .ceil_mode = true}}.output() == Image{{2, 6, 5, 3}});
  // No window starts past the input.
  CHECK(cx::PoolingDescriptor{image(), {.window = {2, 1}, .stride = {2, 4}, .padding = {1, 0}, .ceil_mode = true}}
            .output() == Image{{2, 6, 5, 2}});
  CHECK(cx::PoolingDescriptor{image(), {.window = {3, 3}, .stride = {2, 1}, .padding = {1, 0}}}.output() ==
        Image{{2, 6, 5, 6}});
  CHECK(cx::ReductionDescriptor{image(), {.axes = {3, 0}}}.output() == Image{{1, 6, 9, 1}});
  CHECK(cx::ReductionDescriptor{image()}.output() == Image{{1, 1, 1, 1}});
  using Volume = cx::TensorDescriptor<float, cx::Strided<3>>;
  CHECK(cx::ReductionDescriptor{Volume{{2, 3, 4}, {1, 2, 9}}, {.axes = {1}}}.output() == Volume{{2, 1, 4}, {4, 4, 1}});
  CHECK(cx::GridSamplerDescriptor{image(), {.n = 2, .h = 3, .w = 1}}.output() == Image{{2, 6, 3, 1}});
  const cx::TransposedConvolutionDescriptor<float> up{
      {.padding = {1, 0}, .output_padding = {1, 0}, .stride = {2, 3}, .dilation = {1, 2}, .groups = 2}};
  CHECK(up.output(image(), cx::FilterDescriptor<float, cx::NHWC>{{6, 5, 3, 3}}) == Image{{2, 10, 18, 26}});
  CHECK(cx::DropoutDescriptor{image()}.mask_size() * 8 >= image().size());

  const cx::RnnSizes sizes = Lstm{{5, 3, 7, cx::SequenceLayout::packed, {5, 2, 1}},
                                  {.hidden_size = 6, .layers = 3, .bidirectional = true, .projection_size = 4}}
                                 .sizes();
  CHECK(std::array{sizes.x, sizes.y, sizes.h, sizes.c} == std::array<std::size_t, 4>{56, 64, 72, 108});
}

// A description is the plan's cache key too.
TEST_CASE("a description shows every option") {
  const std::string data = "float NHWC [2, 6, 9, 8]";
  const auto text = [](const auto& descriptor) { return fmt::format("{}", descriptor); };
  CHECK(text(cx::ActivationDescriptor{image(), {cx::ActivationMode::swish, 2}}) ==
        "swish of " + data + ", coefficient 2");
  CHECK(text(cx::SoftmaxDescriptor{image(), {cx::SoftmaxMode::log, 2, 2}}) ==
        "log-softmax of " + data + " over axis 2 to 3");
  CHECK(text(cx::LrnDescriptor{image()}) == "LRN (size 5, alpha 0.0001, beta 0.75, k 1) of " + data);
  CHECK(text(cx::PoolingDescriptor{image(), {.window = {2, 3}}}) ==
        "max pooling of " + data + ", window [2, 3], stride [2, 3], padding [0, 0]");
  CHECK(text(cx::DropoutDescriptor{image()}) == "dropout of " + data + ", probability 0.5");
  CHECK(text(cx::ReductionDescriptor{image(), {cx::ReductionOp::mean, {1}}}) == "mean of " + data + " to [2, 1, 9, 8]");
  CHECK(text(cx::AffineGridDescriptor<cx::half>{{2, 3, 4}}) == "affine grid of half [2, 3, 4]");
  CHECK(text(cx::GridSamplerDescriptor{image(), {2, 3, 4}}) == "grid sampler of " + data + " at 3 by 4 points");
  CHECK(text(cx::CtcLossDescriptor<float>{{9, 2, 5, 3}}) == "CTC loss of float [9, 2, 5], up to 3 labels");
  CHECK(text(Lstm{{5, 2, 6, cx::SequenceLayout::packed, {5, 2}},
                  {6, 3, cx::RnnBias::none, true, 0.5, 4, 9, true, cx::RnnAlgorithm::persistent}}) ==
        "bidirectional LSTM of 3 x 6 over 2 packed sequences of 5 steps, 6 features in float, lengths [5, 2], "
        "dropout 0.5, projected to 4, clipped at 9, no input matrix, no bias, persistent");
}

TEST_CASE("a descriptor gives its options back") {
  CHECK(cx::ActivationDescriptor{image(), {.coefficient = 2}}.options().coefficient == 2);
  CHECK(cx::SoftmaxDescriptor{image(), {.axis = 2}}.options().axis == 2);
  CHECK(cx::LrnDescriptor{image(), {.size = 3}}.options().size == 3);
  CHECK(cx::PoolingDescriptor{image(), {.window = {2, 3}}}.options().stride == cx::Dims<2>{2, 3});
  CHECK(cx::DropoutDescriptor{image(), {.probability = 0.25}}.options().probability == 0.25);
  CHECK(cx::ReductionDescriptor{image(), {.axes = {1}}}.options().axes == std::vector{1});
  CHECK(cx::CtcLossDescriptor<float>{{9, 2, 5, 3}}.options().classes == 5);
  CHECK(Lstm{{5, 2, 6}, {.hidden_size = 7}}.options().hidden_size == 7);
  CHECK(cx::TransposedConvolutionDescriptor<float>{{.groups = 2}}.options().groups == 2);
  CHECK(cx::TransposedConvolutionDescriptor<float>{}.options().stride == cx::Dims<2>{1, 1});
}

TEST_CASE("an option out of range is refused by name") {
  const double nan = std::nan("");
  CHECK_REFUSED("clipped ReLU must be finite and positive",
                cx::ActivationDescriptor{image(), {cx::ActivationMode::clipped_relu, 0}});
  CHECK_REFUSED("swish must be finite", cx::ActivationDescriptor{image(), {cx::ActivationMode::swish, nan}});
  CHECK_REFUSED("9 is not a value", cx::ActivationDescriptor{image(), {cx::ActivationMode{9}}});
  CHECK_REFUSED("from axis -1", cx::SoftmaxDescriptor{image(), {.axis = -1}});
  CHECK_REFUSED("over 2 axes from axis 3", cx::SoftmaxDescriptor{image(), {.axis = 3, .axis_count = 2}});
  CHECK_REFUSED("size must be from 1 to 16", cx::LrnDescriptor{image(), {.size = 17}});
  CHECK_REFUSED("beta must be finite and at least 0.01", cx::LrnDescriptor{image(), {.beta = 0}});
  CHECK_REFUSED("k must be finite", cx::LrnDescriptor{image(), {.k = nan}});
  CHECK_REFUSED("stride must be from 1", cx::PoolingDescriptor{image(), {.window = {2, 2}, .stride = {0, 1}}});
  CHECK_REFUSED("smaller than the window", cx::PoolingDescriptor{image(), {.window = {2, 2}, .padding = {0, 2}}});
  CHECK_REFUSED("larger than the input", cx::PoolingDescriptor{image(), {.window = {2, 9}}});
  for (const double probability : {-0.1, 1 - 1e-12, nan})
    CHECK_REFUSED("below 1", cx::DropoutDescriptor{image(), {probability}});
  CHECK_REFUSED("they are [1, 1]", cx::ReductionDescriptor{image(), {.axes = {1, 1}}});
  CHECK_REFUSED("from 0 to 3", cx::ReductionDescriptor{image(), {.axes = {4}}});
  CHECK_REFUSED("h must be from 2", cx::AffineGridDescriptor<float>{{2, 1, 4}});
  CHECK_REFUSED("3 grids, but the input has 2", cx::GridSamplerDescriptor{image(), {3, 4, 4}});
  CHECK_REFUSED("max_label_length must be from 1",
                cx::CtcLossDescriptor<float>{{.steps = 9, .batch = 2, .classes = 5}});
  CHECK_REFUSED("below the stride [1, 1]", cx::TransposedConvolutionDescriptor<float>{{.output_padding = {0, 1}}});
}

TEST_CASE("shapes that disagree are refused before the handle is used") {
  const Image other{{2, 3, 9, 8}};
  CHECK_REFUSED("[2, 3, 9, 8] cannot be repeated", cx::plan_binary(no_handle, {}, image(), other));
  CHECK_REFUSED("cannot be repeated to fill [2, 3, 9, 8]", cx::plan_add(no_handle, image(), other));
  CHECK_REFUSED("a transform keeps the shape", cx::plan_transform(no_handle, image(), other));
  CHECK_REFUSED("only min, max and abs_max", cx::plan_reduce_with_indices(no_handle, cx::ReductionDescriptor{other}));
  const cx::FilterDescriptor<float, cx::NHWC> filter{{6, 3, 1, 1}};
  const cx::TransposedConvolutionDescriptor<float> cut{{.padding = {1, 4}}};
  CHECK_REFUSED("has 3 channels", cx::plan_forward(no_handle, cut, other, filter));
  CHECK_REFUSED("cuts 8 elements from an output of only 8", cut.output(image(), filter));
  CHECK_REFUSED("handle is null", cx::plan_forward(no_handle, cx::DropoutDescriptor{other}));
  CHECK_REFUSED("handle is null", cx::plan_training(no_handle, Gru{{5, 2, 3}, {4}}));
}

TEST_CASE("an RNN refuses sequences and options that do not fit") {
  using enum cx::SequenceLayout;
  CHECK_REFUSED("hidden_size must be from 1", Gru{{5, 2, 3}, {}});
  CHECK_REFUSED("features must be from 1", Gru{{.steps = 5, .batch = 2}, {4}});
  CHECK_REFUSED("2 sequences, but there are 1 lengths", Gru{{5, 2, 3, time_major, {5}}, {4}});
  CHECK_REFUSED("sequence 1 has length 6", Gru{{5, 2, 3, time_major, {5, 6}}, {4}});
  CHECK_REFUSED("sequence 1 is longer", Gru{{5, 2, 3, packed, {2, 5}}, {4}});
  CHECK_REFUSED("only an LSTM", Gru{{5, 2, 3}, {.hidden_size = 4, .projection_size = 2}});
  CHECK_REFUSED("below its hidden_size 4", Lstm{{5, 2, 3}, {.hidden_size = 4, .projection_size = 4}});
  CHECK_REFUSED("cell_clip must be finite and positive", Lstm{{5, 2, 3}, {.hidden_size = 4, .cell_clip = -1}});
  CHECK_REFUSED("skip_input needs", Lstm{{5, 2, 3}, {.hidden_size = 4, .skip_input = true}});
  CHECK_REFUSED("63 bits", Gru{{1 << 30, 1 << 30, 1 << 30}, {4}});
}

TEST_CASE("the CTC loss names the sample whose targets are out of range") {
  using Ints = std::vector<std::int32_t>;
  const cx::CtcLossDescriptor<float> ctc{{.steps = 9, .batch = 2, .classes = 5, .max_label_length = 3}};
  const auto check = [&](const Ints& labels, const Ints& label_lengths, const Ints& input_lengths) {
    ctc.check_targets({labels, label_lengths, input_lengths});
  };
  CHECK_NOTHROW(check({1, 4, 2, 2}, {3, 1}, {9, 1}));
  CHECK_NOTHROW(check({1}, {1, 0}, {9, 0}));
  CHECK_REFUSED("sample 1 has label length -1", check({1}, {1, -1}, {9, 9}));
  CHECK_REFUSED("sample 1 has label 5", check({1, 5}, {1, 1}, {9, 9}));
  CHECK_REFUSED("sample 0 has label 0", check({0, 1}, {1, 1}, {9, 9}));
  CHECK_REFUSED("sample 0 has label length 4", check({1, 1, 1, 1}, {4, 0}, {9, 9}));
  CHECK_REFUSED("sample 1 has input length 10", check({1, 1}, {1, 1}, {9, 10}));
  CHECK_REFUSED("sample 1's labels end at 3", check({1, 1}, {1, 2}, {9, 9}));
  CHECK_REFUSED("1 label lengths", check({1}, {1}, {9, 9}));
}

}  // namespace
}  // namespace testing
