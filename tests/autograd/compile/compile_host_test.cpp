// What a compiled function reads from the host and leaves there.
#include <autograd/models/gpt2.hpp>

#include "compile/rewrites.hpp"

namespace {

/// Calls `program` with a wrapper that does nothing, and then with `compile`, and compares the tensors that it returns.
void check_as_eager(const auto& program, double tolerance = 1e-11) {
  ag::manual_seed(3);
  const Tensors expected = program([](auto function) { return function; });
  ag::manual_seed(3);
  const Tensors actual = program([](auto function) { return ag::compile(function); });
  REQUIRE(actual.size() == expected.size());
  for (std::size_t k = 0; k < actual.size(); ++k) {
    CAPTURE(k);
    CHECK(error_between(actual[k], expected[k]) <= tolerance);
  }
}

Tensors gradients_in(const nn::Module& model) {
  Tensors gradients;
  for (const Tensor& parameter : model.parameters()) gradients.push_back(parameter.grad().flatten());
  return {ag::cat(gradients)};
}

}  // namespace

DEVICE_TEST_CASE("a step on every fourth call takes three traces", "[compile]") {
  const Tensor w = ag::ones({2}, {ag::float64, device, true});
  ag::optim::SGD sgd{{w}, {.lr = 0.125}};
  int calls = 0;
  auto step = ag::compile([&](const Tensor& x) {
    (w * x).sum().backward();
    if (++calls % 4 != 0) return;
    sgd.step();
    sgd.zero_grad();
  });
  for (int i = 1; i <= 12; ++i) {
    step(ag::tensor({1.0, 2.0}, {.device = device}));
    const int steps = i / 4;
    CHECK(reals(w) == Reals{1 - (0.5 * steps), 1.0 - steps});
    CHECK((i % 4 == 0 ? !w.grad().defined() : reals(w.grad()) == Reals{1.0 * (i % 4), 2.0 * (i % 4)}));
  }
  CHECK(step.trace_count() == 3);
}

DEVICE_TEST_CASE("a compiled backbone gets its gradients, also if it is called twice before backward", "[compile]") {
  check_as_eager([&](auto wrap) {
    nn::Sequential body{nn::Conv2d{3, 8, 3}, nn::BatchNorm2d{8}, nn::ReLU{},        nn::MaxPool2d{2},
                        nn::Conv2d{8, 8, 1}, nn::BatchNorm2d{8}, nn::ReLU{},        nn::Flatten{},
                        nn::Linear{72, 16},  nn::LayerNorm{16},  nn::Linear{16, 8}, nn::GELU{}};
    body.to(device, ag::float64);
    ag::optim::SGD sgd{body.parameters(), {.lr = 0.01}};
    auto features = wrap([&](const Tensor& x) { return body(x); });
    Tensors seen;
    for (int i = 0; i < 6; ++i) {
      const Tensor x = ag::randn({4, 3, 8, 8}, {ag::float64, device, true});
      Tensor y = features(x);
      if (i >= 3) y = y * features(x.flip(2));
      sgd.zero_grad();
      y.sin().sum().backward();
      sgd.step();
      seen.insert(seen.end(), {y, x.grad(), gradients_in(body)[0]});
    }
    return seen;
  });
}

DEVICE_TEST_CASE("a transformer's two passes can be compiled apart", "[compile]") {
  const bool autocasts = GENERATE(false, true);
  check_as_eager(
      [&](auto wrap) {
        ag::models::GPT2 model{{.vocab_size = 64, .n_positions = 8, .n_embd = 32, .n_layer = 2, .n_head = 2}};
        model.to(device);
        auto forward = wrap([&](const Tensor& ids) {
          const ag::AutocastGuard autocast{device, {.dtype = ag::bfloat16, .enabled = autocasts}};
          return cross_entropy(model(ids).flatten(0, 1), ids.flatten());
        });
        auto backward = wrap([](const Tensor& loss) { loss.backward(); });
        Tensors seen;
        for (int i = 0; i < 3; ++i) {
          model.zero_grad();
          seen.push_back(forward(ag::randint(64, {2, 8}, {.device = device})));
          backward(seen.back());
          seen.push_back(gradients_in(model)[0]);
        }
        return seen;
      },
      autocasts ? 3e-2 : 1e-5);
}

DEVICE_TEST_CASE("a graph that a compiled step retains can be used again outside", "[compile]") {
  const auto both_passes = [&](auto wrap, nn::Module& model, const auto& loss_of) {
    auto step = wrap([&] {
      model.zero_grad();
      Tensor loss = loss_of();
      loss.backward({}, {.retain_graph = true});
      return loss;
    });
    for (int i = 0; i < 3; ++i) step().backward();
    return gradients_in(model);
  };
  check_as_eager(
      [&](auto wrap) {
        ag::models::ResNet model{ag::models::ResNet::Block::basic, {1, 1, 1, 1}};
        model.to(device, ag::float64);
        const Tensor images = ag::randn({4, 3, 16, 16}, {ag::float64, device});
        return both_passes(wrap, model, [&] { return model(images).sin().mean(); });
      },
      1e-9);
  check_as_eager(
      [&](auto wrap) {
        ag::models::GPT2 model{{.vocab_size = 4096, .n_positions = 8, .n_embd = 32, .n_layer = 1, .n_head = 2}};
        model.to(device);
        const Tensor ids = ag::randint(4096, {2, 8}, {.device = device});
        return both_passes(wrap, model, [&] {
          const ag::AutocastGuard autocast{device, {.dtype = ag::bfloat16}};
          return cross_entropy(model(ids).flatten(0, 1), ids.flatten());
        });
      },
      3e-2);
}

DEVICE_TEST_CASE("state is carried from call to call, and what is kept stays as it was", "[compile]") {
  Tensor state;
  Tensors kept;
  auto step = ag::compile([&](const Tensor& x) { kept.push_back(state = state.defined() ? (state * 2) + x : x * 1); });
  for (int i = 0; i < 20; ++i) step(ag::ones({3}, {ag::int64, device}));
  for (int i = 0; i < 20; ++i) CHECK(integers(kept[i]) == Integers(3, (2 << i) - 1));
  CHECK(step.trace_count() == 2);
}

DEVICE_TEST_CASE("a cache that grows runs eagerly after a few traces, and a later steady call is compiled",
                 "[compile]") {
  ag::models::GPT2 model{
      {.vocab_size = 50, .n_positions = 32, .n_embd = 16, .n_layer = 1, .n_head = 2, .initializer_range = 0.5}};
  model.to(device, ag::float64);
  model.eval();
  const ag::NoGradGuard no_grad;
  const Tensor ids = ag::randint(50, {1, 32}, {.device = device});
  const Tensor expected = model(ids);
  ag::models::KVCache cache;
  auto next = ag::compile([&](const Tensor& tokens) { return model(tokens, cache); });
  for (int i = 0; i < 32; ++i) CHECK(error_between(next(ids.narrow(1, i, 1)), expected.narrow(1, i, 1)) < 1e-11);
  CHECK(next.trace_count() == 8);
  CHECK(next.trace() == "steps that ran eagerly\n");
  CHECK_REFUSED(next.profile(), "did not run as one trace");

  for (int i = 0; i < 3; ++i) {
    cache = {};
    CHECK(error_between(next(ids), expected) < 1e-11);
  }
  CHECK(next.trace_count() == 9);
}

DEVICE_TEST_CASE("a number that changes becomes an input, and the others stay constants", "[compile]") {
  const Tensor x = ag::tensor({1.0, 2.0}, {.device = device});
  std::int64_t large = std::int64_t{1} << 60;
  auto step = ag::compile([&](const Tensor& a, double weight) {
    return std::pair{((weight - a) * 3).clamp({.max = weight}), a.to(ag::int64) + large++};
  });
  for (int i = 0; i < 20; ++i) {
    const double weight = 0.25 * i;
    const auto [real, whole] = step(x, weight);
    CHECK(reals(real) == Reals{std::min((weight - 1) * 3, weight), std::min((weight - 2) * 3, weight)});
    CHECK(integers(whole) == Integers{large, large + 1});
  }
  CHECK(step.trace_count() == 2);

  auto inverse = ag::compile([&](double zero) { return (x * zero).reciprocal(); });
  CHECK(reals(inverse(0.0))[0] > 0);
  CHECK(reals(inverse(-0.0))[0] < 0);
}

DEVICE_TEST_CASE("an op's attribute and a slice's place follow the host", "[compile]") {
  check_as_eager([&](auto wrap) {
    const Tensor data = ag::randn({64, 4}, {ag::float64, device});
    const Tensor out = zeros_like(data);
    int calls = 0;
    auto step = wrap([&] {
      ++calls;
      out[calls].copy_(dropout(data[2 * calls], {.p = calls < 8 ? 0.5 : 0.02 * calls}));
      return pad(out[calls - 1], {1, 1}, {.value = calls / 4});
    });
    Tensors seen{out};
    for (int i = 0; i < 24; ++i) seen.push_back(step());
    return seen;
  });
}

DEVICE_TEST_CASE("arguments may overlap each other or a captured tensor", "[compile]") {
  check_as_eager([&](auto wrap) {
    const Tensor base = ag::randn({16}, {ag::float64, device});
    auto step = wrap([&](const Tensor& a, const Tensor& b) { return a.mul_(2) + b + base.narrow(0, 0, 4); });
    const auto borrowed = [&](int start) {
      return ag::from_blob(static_cast<double*>(base.data_ptr()) + start, {4},
                           {.dtype = ag::float64, .device = device});
    };
    Tensors seen{base};
    for (const int start : {0, 2, 8, 1, 2}) {
      seen.push_back(step(base.narrow(0, start, 4), base.narrow(0, 2, 4)));
      seen.push_back(step(ag::randn({4}, {ag::float64, device}), base.narrow(0, start, 4)));
    }
    for (const int start : {0, 2, 8}) seen.push_back(step(borrowed(start), borrowed(2)));
    return seen;
  });
}

DEVICE_TEST_CASE("a column of a large tensor is read where it is", "[compile]") {
  const Tensor table = ag::arange(1 << 20, {ag::float32, device}).view({4, -1});
  const Tensor weights = ag::ones({1, 4}, {.device = device});
  auto step = ag::compile([&](const Tensor& column) { return (column * column.sign() * weights).sum(); });
  for (int i = 0; i < 40; i += 4) CHECK(step(table.select(1, i)).item<int>() == (6 << 18) + (4 * i));
  CHECK(step.trace_count() == 1);
}

TEST_CASE("memory that the function borrows is read before it changes", "[compile]") {
  auto step = ag::compile([](const Tensor& x, float value) {
    std::vector<float> own{value, 1};
    const Tensor borrowed = ag::from_blob(own.data(), {2});
    const Tensor first = x * borrowed;
    own[1] = 10;
    return first + borrowed;
  });
  for (const float value : {1.0F, 2.0F, 3.0F}) CHECK(reals(step(ag::full({2}, 2.0), value)) == Reals{3 * value, 12});
}

DEVICE_TEST_CASE("a value read on the host splits the step, and each part is traced once", "[compile]") {
  auto step = ag::compile([](const Tensor& x) {
    const Tensor y = x * 2;
    return y.sum().item<double>() > 0 ? y + 1 : y.cpu().abs().to(x.device());
  });
  for (const double value : {1, 2, 3})
    CHECK(step(ag::full({}, value, {.device = device})).item<double>() == (2 * value) + 1);
  CHECK(step.trace_count() == 2);
  CHECK(count_in(step.trace(), " steps on ") == 2);
  CHECK(step(ag::full({}, -4.0, {.device = device})).item<double>() == 8);
}

DEVICE_TEST_CASE("a step may take a batch, seed, print and step a schedule very often", "[compile]") {
  check_as_eager([&](auto wrap) {
    ag::data::DataLoader loader{ag::data::TensorDataset{ag::randn({6, 2}), ag::arange(6)},
                                {.batch_size = 2, .shuffle = true, .device = device}};
    ag::optim::SGD sgd{{ag::ones({}, {ag::float64, device, true})}, {.lr = 1}};
    ag::optim::LambdaLR schedule{sgd, [](std::int64_t step) { return 1.0 / static_cast<double>(1 + step); }};
    auto step = wrap([&](int seed) {
      ag::manual_seed(seed);
      const Tensor noise = ag::rand({2}, {.device = device});
      const Tensor x = loader.next().input + noise;
      ag::optim::ExponentialLR{sgd, 1};
      for (int i = 0; i < 1100; ++i) schedule.step();
      return x * std::ssize(to_string(x)) * sgd.lr() * 1e3;
    });
    return Tensors{step(1), step(2), step(1), step(1)};
  });
}

DEVICE_TEST_CASE("what comes before an exception is done, and what comes after it is not", "[compile]") {
  const Tensor total = ag::zeros({}, {.device = device});
  Tensor escaped;
  auto step = ag::compile([&](const Tensor& x, bool fails) {
    escaped = total.add_(x) * 2;
    if (fails) throw std::range_error{"failed"};
    total.mul_(10);
  });
  const Tensor one = ones_like(total);
  step(one, false);
  CHECK_THROWS_AS(step(one, true), std::range_error);
  CHECK(escaped.item<int>() == 22);
  step(one, false);
  CHECK(total.item<int>() == 120);
}

TEST_CASE("a tensor that a failed kernel never made says so", "[compile]") {
  Tensor escaped;
  auto step = ag::compile([&](const Tensor& labels) { escaped = cross_entropy(ag::zeros({1, 2}), labels) * 2; });
  CHECK_REFUSED(step(ag::full({1}, 2)), "label 2 is out of range");
  CHECK_REFUSED(escaped + 1, "the compiled step that makes it has failed");
}

TEST_CASE("gradients go on adding up after a batch with a bad label", "[compile]") {
  check_as_eager([](auto wrap) {
    const Tensor w = ag::randn({1, 2}, {.dtype = ag::float64, .requires_grad = true});
    auto add = wrap([&](const Tensor& labels) { cross_entropy(w, labels).backward(); });
    for (const int label : {0, 1}) {
      CHECK_REFUSED(add(ag::full({1}, 2)), "label 2 is out of range");
      add(ag::full({1}, label));
    }
    return Tensors{w.grad()};
  });
}

DEVICE_TEST_CASE("a checkpoint may hold a compiled function", "[compile]") {
  check_as_eager([&](auto wrap) {
    const Tensor x = ag::randn({5}, {ag::float64, device, true});
    auto block = wrap([](const Tensor& a) { return dropout(a.sin()).tanh() * a; });
    for (int i = 0; i < 3; ++i) ag::checkpoint(std::ref(block), ag::checkpoint(std::ref(block), x)).sum().backward();
    return Tensors{x.grad()};
  });
}

DEVICE_TEST_CASE("a compiled module follows the original while there is one", "[compile]") {
  const Tensor x = ag::ones({1000}, {.device = device});
  auto model = std::make_unique<nn::Sequential>(nn::Dropout{0.5});
  auto compiled = ag::compile(*model);
  CHECK_FALSE(equal(compiled(x), x));
  model->eval();
  CHECK(equal(compiled(x), x));
  nn::Sequential other{nn::Tanh{}};
  std::swap(*model, other);
  CHECK(equal(compiled(x), x.tanh()));
  model.reset();
  CHECK(compiled(x).max().item<int>() == 2);
}

TEST_CASE("a setting that the function changes holds for the ops that it applies meanwhile", "[compile][gpu]") {
  NEEDS_GPU();
  const Tensor x = ag::full({64, 64}, 1 + 0x1p-13, {.device = ag::Device::cuda()});
  const auto products = [&] {
    ag::backends::cuda.matmul.allow_tf32 = true;
    const Tensor rough = matmul(x, x);
    ag::backends::cuda.matmul.allow_tf32 = false;
    return ag::stack({rough, matmul(x, x)});
  };
  auto compiled = ag::compile(products);
  for (int call = 0; call < 3; ++call) CHECK(equal(compiled(), products()));
}
