// Random programs, each run eagerly and compiled: a function made of random habits, with random meddling between calls.
#include <random>

#include "helpers.hpp"

namespace {

/// All that a program can touch, and a log of what it has seen.
struct World {
  World(ag::DType dtype, ag::Device device, bool uses_adam) : options{dtype, device} {
    model.to(device, dtype);
    optimizer = uses_adam ? std::shared_ptr<ag::optim::Optimizer>{std::make_shared<ag::optim::Adam>(
                                model.parameters(), ag::optim::AdamOptions{.lr = 0.01, .eps = 0.1})}
                          : std::make_shared<ag::optim::SGD>(model.parameters(),
                                                             ag::optim::SGDOptions{.lr = 0.02, .momentum = 0.5});
    schedule.emplace(*optimizer, 0.9);
    replace_head();
  }

  void replace_head() {
    head = nn::Linear{8, 8};
    head.to(options.device, *options.dtype);
  }

  void see(const Tensor& tensor) {
    if (tensor.defined()) log.push_back(tensor.detach().to(ag::float64).clone());
  }

  ag::TensorOptions options;
  nn::Sequential model{nn::Linear{8, 8}, nn::BatchNorm1d{8}, nn::GELU{}, nn::Dropout{0.25}, nn::LayerNorm{8}};
  nn::Linear head{8, 8};
  std::shared_ptr<ag::optim::Optimizer> optimizer;
  std::optional<ag::optim::ExponentialLR> schedule;
  Tensor pool = ag::randn({12, 8}, options);  ///< Arguments are slices of it, and the function captures it.
  Tensor total = ag::zeros({8}, options);
  Tensor carried;
  std::vector<Tensor> stash;
  std::vector<Tensor> log;
  int calls = 0;
  bool autocasts = false;
};

/// What a habit works on within one call.
struct Frame {
  World& world;
  Tensor a;
  Tensor b;
  double number;
  Tensor y;
};

struct Interruption {};

const std::vector<void (*)(Frame&)> habits_inside{
    [](Frame& f) { f.y = f.world.model(f.y); },
    [](Frame& f) { f.y = f.world.head(f.y).tanh(); },
    [](Frame& f) {
      f.y = ag::checkpoint([&world = f.world](const Tensor& x) { return x.sin() * world.head.bias; }, f.y);
    },
    [](Frame& f) { f.y = (f.y * f.number) + (1.0 / (1 + f.world.calls)); },
    [](Frame& f) { f.y = f.y + f.world.pool.narrow(0, f.world.calls % 8, 4).clone(); },
    [](Frame& f) { f.y = f.b.defined() ? f.y * f.b.cos() : f.y * 0.5; },
    [](Frame& f) { f.y = f.y + ag::tensor({0.1 * f.world.calls}, f.world.options); },
    [](Frame& f) { f.y = f.y + (0.1 * rand_like(f.y)); },
    [](Frame& f) { f.y = f.y.cpu().cos().to(f.a.device()); },
    [](Frame& f) { f.y = ag::compile([](const Tensor& x) { return x.tanh(); })(f.y); },
    [](Frame& f) { f.a.mul_(0.9); },
    [](Frame& f) { (f.b.defined() ? f.b : f.world.pool).add_(0.1); },
    [](Frame& f) { f.world.total.lerp_(f.y.detach().mean(0), 0.5); },
    [](Frame& f) { f.y = f.y + f.world.total; },
    [](Frame& f) { f.world.total = f.world.total.cos(); },
    [](Frame& f) {
      if (f.world.carried.defined()) f.y = (f.y + f.world.carried).tanh();
      f.world.carried = f.y.detach();
    },
    [](Frame& f) { f.world.stash.push_back(f.y.detach() * 2); },
    [](Frame& f) { f.world.log.push_back(ag::full({}, f.y.abs().sum().item<double>(), {ag::float64})); },
    [](Frame& f) { f.world.model.train(!f.world.model.is_training()); },
    [](Frame& f) {
      const Tensor loss = (f.world.model(f.y) - f.a.clone()).square().mean();
      if (loss.requires_grad()) loss.backward();
      f.y = f.y.detach();
    },
    [](Frame& f) {
      f.y = f.y.detach();
      f.world.optimizer->step({.max_grad_norm = 1});
      f.world.schedule->step();
    },
    [](Frame& f) { f.world.optimizer->zero_grad(); },
    [](Frame& f) {
      if (f.world.calls % 5 == 4) throw Interruption{};
    },
};

const std::vector<void (*)(World&)> habits_between{
    [](World& w) { w.replace_head(); },
    [](World& w) { w.model.train(!w.model.is_training()); },
    [](World& w) { w.model.parameters()[0].requires_grad_(!w.model.parameters()[0].requires_grad()); },
    [](World& w) { w.model.parameters()[0].detach().mul_(0.9); },
    [](World& w) { w.optimizer->zero_grad(); },
    [](World& w) { w.optimizer->step(); },
    [](World& w) { w.stash.push_back(w.model.parameters().back().grad()); },
    [](World& w) { w.pool = w.pool.flip(0); },
    [](World& w) { w.carried = {}; },
    [](World& w) { w.total.fill_(0.5); },
    [](World& w) { w.autocasts = !w.autocasts; },
};

/// The log of the program that `seed` picks, compiled if there are `options`.
std::vector<Tensor> log_of(unsigned seed, ag::DType dtype, ag::Device device,
                           std::optional<ag::CompileOptions> options) {
  std::mt19937 engine{seed};
  const auto below = [&](std::size_t bound) { return static_cast<int>(engine() % bound); };
  ag::manual_seed(seed);
  World world{dtype, device, below(2) == 0};
  std::vector<std::pair<void (*)(Frame&), int>> body(3 + below(8));
  for (auto& [habit, period] : body) {
    habit = habits_inside[below(habits_inside.size())];
    period = below(4) == 0 ? 2 + below(3) : 1;
  }
  const auto function = [&](const Tensor& a, const std::vector<Tensor>& others, double number) {
    ++world.calls;
    Frame frame{world, a, others[0], number, a.sin()};
    for (const auto& [habit, period] : body) {
      if (world.calls % period == 0) habit(frame);
    }
    return frame.y;
  };
  auto compiled = ag::compile(function, options.value_or(ag::CompileOptions{}));

  const int meddling = below(3);
  std::vector<Tensor> waiting;
  for (int call = 0; call < 14; ++call) {
    const auto slice = [&] { return world.pool.narrow(0, below(8), 4); };
    const Tensor a = seed % 2 == 0 ? slice() : ag::randn({4, 8}, world.options);
    const std::vector others{seed % 3 == 0 ? slice() : seed % 3 == 1 && below(2) == 0 ? a : Tensor{}};
    const double number = seed % 5 < 2 ? 0.5 : 1.0 / (1 + below(4));
    try {
      const ag::AutocastGuard autocast{device, {.dtype = ag::bfloat16, .enabled = world.autocasts}};
      waiting.push_back(options ? compiled(a, others, number) : function(a, others, number));
    } catch (const Interruption&) {
      world.see(ag::ones({call}));
    } catch (const ag::Error& error) {
      REQUIRE_THAT(error.what(), ContainsSubstring("has since been changed in place"));
      world.see(ag::zeros({call}));
    }
    world.see(a);
    // The results of one or two calls are used outside, and refused alike if a tensor that they saved has changed.
    if (below(3) > 0) {
      for (const Tensor& y : std::exchange(waiting, {})) {
        world.see(y);
        const std::string error = error_of([&] { (y * y.detach().cos()).mean().backward(); });
        world.see(ag::ones({std::ssize(error)}));
      }
    }
    for (const Tensor& parameter : {world.model.parameters()[0], world.head.weight}) world.see(parameter.grad());
    for (int k = 0; k < meddling; ++k) {
      if (below(2) == 0) habits_between[below(habits_between.size())](world);
    }
  }
  for (const auto& [name, tensor] : world.model.state_dict()) world.see(tensor);
  for (const Tensor& tensor : world.stash) world.see(tensor);
  for (const Tensor& tensor : {world.pool, world.total, world.carried, ag::rand({2}, world.options)}) world.see(tensor);
  return world.log;
}

void check_programs(unsigned count, ag::DType dtype, ag::Device device, ag::CompileOptions options, double tolerance) {
  for (unsigned seed = 0; seed < count; ++seed) {
    CAPTURE(seed);
    const std::vector<Tensor> expected = log_of(seed, dtype, device, std::nullopt);
    const std::vector<Tensor> actual = log_of(seed, dtype, device, options);
    REQUIRE(actual.size() == expected.size());
    // One error over the whole log, in which a gradient that cancels to rounding noise counts for what it is.
    const auto joined = [](std::vector<Tensor> log) {
      for (Tensor& entry : log) entry = entry.cpu().flatten().tanh();
      return ag::cat(log);
    };
    CHECK(error_between(joined(actual), joined(expected)) <= tolerance);
  }
}

}  // namespace

DEVICE_TEST_CASE("random programs give the same when they are compiled", "[compile][random]") {
  // On a GPU, each new fused kernel costs a run of NVRTC.
  check_programs(device.is_cpu() ? 400 : 20, ag::float64, device, {}, 1e-9);
}

DEVICE_TEST_CASE("random programs under autocast give the same bits when they are not rewritten", "[compile][random]") {
  check_programs(device.is_cpu() ? 200 : 50, ag::float32, device, {.rewrite = false}, 0);
}

DEVICE_TEST_CASE("random programs under autocast give the same to its precision when they are", "[compile][random]") {
  check_programs(device.is_cpu() ? 200 : 15, ag::float32, device, {}, 0.05);
}
