#include "trial.hpp"

namespace testing {
namespace {

/// Large enough that a norm which dropped it would fail.
constexpr double epsilon = 0.03125;

template <class T, class P = float>
struct Operands {
  cx::In<T> x, dy, z;
  cx::In<P> scale, bias;
  cx::In<float> given_mean, given_inv_std;
  cx::Out<T> y, dx;
  cx::Out<P> dscale, dbias;
  cx::Out<float> mean, inv_std, running_mean, running_variance;
};

enum class Kind { layer, rms, instance, batch };

template <Kind K, class Data, class Parameters, class Statistics>
void check_norm(const Data& data, const Parameters& parameters, const Statistics& statistics) {
  using O = Operands<typename Data::ElementType, typename Parameters::ElementType>;
  const auto normalize = [&](cg::Graph<O>& g) {
    const auto x = g.template input<&O::x>(data);
    const auto scale = g.template input<&O::scale>(parameters);
    const auto bias = g.template input<&O::bias>(parameters);
    if constexpr (K == Kind::layer) return layer_norm(x, {.scale = scale, .bias = bias, .epsilon = epsilon});
    if constexpr (K == Kind::rms) return rms_norm(x, {.scale = scale, .bias = bias, .epsilon = epsilon});
    if constexpr (K == Kind::instance) return instance_norm(x, {.scale = scale, .bias = bias, .epsilon = epsilon});
    if constexpr (K == Kind::batch) return batch_norm(x, {.scale = scale, .bias = bias, .epsilon = epsilon});
  };
  const auto differentiate = [&](cg::Graph<O>& g) {
    const auto x = g.template input<&O::x>(data);
    const auto dy = g.template input<&O::dy>(data);
    const auto scale = g.template input<&O::scale>(parameters);
    const auto inv_std = g.template input<&O::given_inv_std>(statistics);
    const auto mean = K == Kind::rms ? inv_std : g.template input<&O::given_mean>(statistics);
    if constexpr (K == Kind::layer) return layer_norm_backward(x, {dy, scale, mean, inv_std});
    if constexpr (K == Kind::rms) return rms_norm_backward(x, {dy, scale, inv_std});
    if constexpr (K == Kind::instance) return instance_norm_backward(x, {dy, scale, mean, inv_std});
    if constexpr (K == Kind::batch) return batch_norm_backward(x, {dy, scale, mean, inv_std});
  };

  cg::Graph<O> inference, training, backward;
  inference.template output<&O::y>(normalize(inference).y);
  const auto results = normalize(training);
  training.template output<&O::y>(results.y);
  training.template output<&O::inv_std>(results.inv_std);
  if constexpr (K != Kind::rms) training.template output<&O::mean>(results.mean);
  const auto gradients = differentiate(backward);
  backward.template output<&O::dx>(gradients.dx);
  backward.template output<&O::dscale>(gradients.dscale);
  backward.template output<&O::dbias>(gradients.dbias);

  Trial plain{inference}, f{training}, b{backward};
  f.randomize("x", -1, 2);
  plain["x"] = b["x"] = f["x"];
  const Standardized standard{f["x"], shape_of(statistics), epsilon, K != Kind::rms};
  f.expect("inv_std", standard.inv_std);
  if (K != Kind::rms) f.expect("mean", standard.mean);
  for (Trial* t : {&plain, &f}) {
    t->expect("y", standard.y * (*t)["scale"] + (*t)["bias"]);
    t->check();
  }
  if (K != Kind::rms) b["given_mean"] = standard.mean;
  b["given_inv_std"] = standard.inv_std;
  b.expect("dx", standard.backward(b["dy"] * b["scale"]));
  b.expect("dscale", sum(b["dy"] * standard.y, shape_of(parameters)));
  b.expect("dbias", sum(b["dy"], shape_of(parameters)));
  b.check();
}

template <class T>
using Nhwc = cx::TensorDescriptor<T, cx::NHWC>;
template <class T>
using Nchw = cx::TensorDescriptor<T, cx::NCHW>;

TEST_CASE("layer norm of bfloat16 tokens", "[gpu]") {
  NEEDS_GPU();
  check_norm<Kind::layer>(rows<cx::bfloat16, 3>({2, 6, 128}), rows<float, 3>({1, 1, 128}), rows<float, 3>({2, 6, 1}));
}

TEST_CASE("layer norm of float rows", "[gpu]") {
  NEEDS_GPU();
  check_norm<Kind::layer>(rows<float, 2>({12, 72}), rows<float, 2>({1, 72}), rows<float, 2>({12, 1}));
}

TEST_CASE("layer norm over the channels of half images, with half parameters", "[gpu]") {
  NEEDS_GPU();
  check_norm<Kind::layer>(Nhwc<cx::half>{{2, 64, 3, 4}}, Nhwc<cx::half>{{1, 64, 1, 1}}, Nhwc<float>{{2, 1, 3, 4}});
}

TEST_CASE("layer norm over whole samples", "[gpu]") {
  NEEDS_GPU();
  check_norm<Kind::layer>(Nchw<float>{{5, 8, 3, 4}}, Nchw<float>{{1, 8, 3, 4}}, Nchw<float>{{5, 1, 1, 1}});
}

TEST_CASE("RMS norm", "[gpu]") {
  NEEDS_GPU();
  check_norm<Kind::rms>(rows<cx::half, 3>({2, 6, 128}), rows<float, 3>({1, 1, 128}), rows<float, 3>({2, 6, 1}));
}

TEST_CASE("instance norm", "[gpu]") {
  NEEDS_GPU();
  check_norm<Kind::instance>(Nhwc<cx::half>{{3, 16, 5, 6}}, Nhwc<float>{{1, 16, 1, 1}}, Nhwc<float>{{3, 16, 1, 1}});
}

TEST_CASE("instance norm with channels first", "[gpu]") {
  NEEDS_GPU();
  check_norm<Kind::instance>(Nchw<float>{{3, 16, 4, 6}}, Nchw<float>{{1, 16, 1, 1}}, Nchw<float>{{3, 16, 1, 1}});
}

TEST_CASE("batch norm", "[gpu]") {
  NEEDS_GPU();
  check_norm<Kind::batch>(Nhwc<cx::half>{{3, 16, 5, 6}}, Nhwc<float>{{1, 16, 1, 1}}, Nhwc<float>{{1, 16, 1, 1}});
}

using O = Operands<cx::half>;

TEST_CASE("RMS norm without a bias, and its gradient at x alone", "[gpu]") {
  NEEDS_GPU();
  const auto data = rows<cx::half, 2>({12, 128});
  const auto weights = rows<float, 2>({1, 128});
  cg::Graph<O> forward, backward;
  forward.output<&O::y>(rms_norm(forward.input<&O::x>(data), {.scale = forward.input<&O::scale>(weights)}).y);
  const auto x = backward.input<&O::x>(data);
  backward.output<&O::dx>(rms_norm_backward(x, {.dy = backward.input<&O::dy>(data),
                                                .scale = backward.input<&O::scale>(weights),
                                                .inv_std = backward.input<&O::given_inv_std>(rows<float, 2>({12, 1}))})
                              .dx);
  Trial f{forward}, b{backward};
  const Standardized standard{f["x"], {12, 1}, 1e-5, false};
  f.expect("y", standard.y * f["scale"]);
  f.check();
  b["x"] = f["x"];
  b["given_inv_std"] = standard.inv_std;
  b.expect("dx", standard.backward(b["dy"] * b["scale"]));
  b.check();
}

TEST_CASE("batch norm with running statistics, a residual and ReLU", "[gpu]") {
  NEEDS_GPU();
  const Nhwc<cx::half> data{{3, 32, 5, 6}};
  const Nhwc<float> channels{{1, 32, 1, 1}};
  cg::Graph<O> g;
  const auto x = g.input<&O::x>(data);
  const auto norm = batch_norm(x, {.scale = g.input<&O::scale>(channels),
                                   .bias = g.input<&O::bias>(channels),
                                   .epsilon = epsilon,
                                   .running = g.running<&O::running_mean, &O::running_variance>(channels, 0.25)});
  g.output<&O::y>(relu(norm.y + g.input<&O::z>(data)));
  Trial t{g};
  t.randomize("running_mean", -1, 1);
  t.randomize("running_variance", 0.5, 1);
  const Standardized standard{t["x"], shape_of(channels), epsilon};
  t.expect("y", relu(standard.y * t["scale"] + t["bias"] + t["z"]));
  t.expect("running_mean", t["running_mean"] * 0.75 + standard.mean * 0.25);
  t.expect("running_variance", t["running_variance"] * 0.75 + standard.variance * (0.25 * 90 / 89));
  t.check();
}

TEST_CASE("batch norm by given statistics", "[gpu]") {
  NEEDS_GPU();
  const Nhwc<float> channels{{1, 32, 1, 1}};
  cg::Graph<O> g;
  const auto x = g.input<&O::x>(Nhwc<cx::half>{{3, 32, 5, 6}});
  g.output<&O::y>(batch_norm_inference(x, {.scale = g.input<&O::scale>(channels),
                                           .bias = g.input<&O::bias>(channels),
                                           .mean = g.input<&O::given_mean>(channels),
                                           .inv_std = g.input<&O::given_inv_std>(channels)}));
  Trial t{g};
  t.expect("y", (t["x"] - t["given_mean"]) * t["given_inv_std"] * t["scale"] + t["bias"]);
  t.check();
}

}  // namespace
}  // namespace testing
