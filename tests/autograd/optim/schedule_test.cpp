#include <autograd/optim/adagrad.hpp>
#include <autograd/optim/lr_scheduler.hpp>
#include <autograd/optim/sgd.hpp>
#include <cmath>
#include <map>

#include "training.hpp"

namespace {

namespace optim = ag::optim;
using optim::Optimizer;

std::map<std::string, std::function<optim::LRScheduler(Optimizer&)>> recorded_schedules() {
  using optim::CosineAnnealingLR, optim::LinearLR, optim::OneCycleLR;
  return {
      {"step", [](Optimizer& o) { return optim::StepLR(o, 6); }},
      {"multi-step", [](Optimizer& o) { return optim::MultiStepLR(o, {9, 3, 9}, {.gamma = 0.5}); }},
      {"exponential", [](Optimizer& o) { return optim::ExponentialLR(o, 0.9); }},
      {"constant", [](Optimizer& o) { return optim::ConstantLR(o); }},
      {"linear", [](Optimizer& o) { return LinearLR(o); }},
      {"linear to zero", [](Optimizer& o) { return LinearLR(o, {1, 0, 15}); }},
      {"cosine", [](Optimizer& o) { return CosineAnnealingLR(o, 6, {.eta_min = 0.01}); }},
      {"lambda", [](Optimizer& o) { return optim::LambdaLR(o, [](std::int64_t t) { return 1 / std::sqrt(t + 2); }); }},
      {"one cycle", [](Optimizer& o) { return OneCycleLR(o, 0.2, {.total_steps = 20}); }},
      {"three phases",
       [](Optimizer& o) {
         return OneCycleLR(o, {0.2, 0.5},
                           {.total_steps = 20,
                            .pct_start = 0.25,
                            .anneal_strategy = optim::AnnealStrategy::linear,
                            .div_factor = 10,
                            .three_phase = true});
       }},
      {"sequential",
       [](Optimizer& o) {
         return optim::SequentialLR(
             o, {LinearLR(o, {0.1, 1, 4}), CosineAnnealingLR(o, 10), optim::ConstantLR(o, {0.5, 3})}, {4, 14});
       }},
      {"chained",
       [](Optimizer& o) {
         return optim::ChainedScheduler({LinearLR(o, {0.1, 1, 4}), CosineAnnealingLR(o, 20, {0.001})});
       }},
  };
}

/// Every group's rate before each of `count` steps.
Reals follow(optim::LRScheduler& schedule, int count, bool compiled) {
  const auto step = prepared(compiled, [&] { schedule.step(); });
  Reals rates;
  for (int i = 0; i < count; ++i) {
    for (const double rate : schedule.get_last_lr()) rates.push_back(rate);
    step();
  }
  return rates;
}

}  // namespace

DEVICE_TEST_CASE("twenty steps of each schedule give PyTorch's rates", "[schedule]") {
  const bool compiled = GENERATE(false, true);
  for (const auto& [name, make] : recorded_schedules()) {
    INFO(name << (compiled ? ", compiled" : ""));
    optim::AdamW optimizer = two_groups(first_weights(device));
    optim::LRScheduler schedule = make(optimizer);
    CHECK(error_between(ag::tensor(follow(schedule, 20, compiled)), pytorch().at("schedule/" + name)) < 1e-15);
    CHECK(schedule.last_epoch() == 20);
  }
}

DEVICE_TEST_CASE("a schedule goes on from its state bit for bit, in any order of making and loading", "[schedule]") {
  // Make the schedule, load the Optimizer, load the Schedule, or set another Rate.
  const std::string order = GENERATE("MS", "MOS", "MSO", "OMS", "OMOS", "RMS", "ROMS");
  // The first release did not store "base_lrs".
  const bool is_old = GENERATE(false, true) && order[0] != 'R';
  for (const auto& [name, make] : recorded_schedules()) {
    INFO(name << ", " << order << (is_old ? ", old" : ""));
    optim::AdamW first = two_groups(first_weights(device));
    optim::AdamW second = two_groups(first_weights(device));
    optim::LRScheduler original = make(first);
    follow(original, 3, false);
    ag::StateDict state = snapshot(original.state_dict());
    if (is_old) state.erase("base_lrs");
    std::optional<optim::LRScheduler> resumed;
    for (const char action : order) {
      if (action == 'M') resumed = make(second);
      if (action == 'O') second.load_state_dict(snapshot(first.state_dict()));
      if (action == 'S') resumed->load_state_dict(state);
      if (action == 'R') second.set_lr(7);
    }
    CHECK(follow(*resumed, 17, true) == follow(original, 17, false));
  }
}

DEVICE_TEST_CASE("an optimizer loads the momentum of a cycle that is made only afterwards", "[schedule]") {
  optim::SGD first{first_weights(device)};
  optim::SGD second{first_weights(device)};
  optim::OneCycleLR cycle{first, 0.1, {.total_steps = 9}};
  loss_of(first.parameters()).backward();
  first.step();
  second.load_state_dict(first.state_dict());
  optim::OneCycleLR{second, 0.1, {.total_steps = 9}}.load_state_dict(cycle.state_dict());
  for (optim::SGD* const sgd : {&first, &second}) {
    for (const Tensor& w : sgd->parameters()) w.set_grad(w.detach().zero_() + 1);
    sgd->step();
  }
  CHECK(equal(ag::cat(second.parameters()), ag::cat(first.parameters())));
}

DEVICE_TEST_CASE("a schedule runs on for longer than the device holds of it", "[schedule]") {
  optim::SGD sgd{first_weights(device), {.lr = 1}};
  optim::LambdaLR schedule{sgd, [](std::int64_t step) { return static_cast<double>(step); }};
  const Tensor sum = ag::zeros({}, {ag::float64, device});
  const auto three_steps = prepared(GENERATE(false, true), [&] {
    for (int i = 0; i < 3; ++i) {
      schedule.step();
      sum += schedule.state_dict().at("rates").select(0, 0).select(0, 0);
    }
  });
  for (int i = 0; i < 200; ++i) three_steps();
  const ag::StateDict midway = snapshot(schedule.state_dict());
  for (int i = 0; i < 400; ++i) three_steps();
  CHECK(sum.item<double>() == 900 * 1801);
  schedule.load_state_dict(midway);
  three_steps();
  CHECK(sgd.lr() == 603);
}

DEVICE_TEST_CASE("schedules multiply each other, and go on from a rate that was set", "[schedule]") {
  optim::SGD sgd{first_weights(device), {.lr = 64}};
  optim::ExponentialLR halves{sgd, 0.5};
  optim::StepLR quarters{sgd, 2, {.gamma = 0.25}};
  const auto step = prepared(GENERATE(false, true), [&] {
    halves.step();
    quarters.step();
  });
  step();
  step();
  CHECK(sgd.lr() == 4);
  sgd.set_lr(10);
  step();
  CHECK(sgd.lr() == 5);
}

TEST_CASE("one cycle stops at its last step, alone or in a sequence", "[schedule]") {
  const bool compiled = GENERATE(false, true);
  optim::SGD sgd{first_weights({})};
  optim::OneCycleLR cycle{sgd, 0.2, {.total_steps = 20}};
  CHECK_REFUSED(follow(cycle, 21, compiled), "OneCycleLR: tried to step 21 times, but total_steps is 20");
  CHECK(cycle.last_epoch() == 20);
  optim::SequentialLR sequence{sgd, {optim::ConstantLR{sgd}, cycle}, {5}};
  CHECK_REFUSED(follow(sequence, 26, compiled), "tried to step 26 times, but total_steps is 25");
}

TEST_CASE("schedules refuse bad settings", "[schedule]") {
  optim::SGD sgd{first_weights({})};
  optim::Adagrad other{first_weights({})};
  optim::OneCycleLR cycle{sgd, 0.1, {.total_steps = 5}};
  CHECK_REFUSED(optim::OneCycleLR(sgd, 0.1, {}), "expected positive total_steps, got 0");
  CHECK_REFUSED(optim::OneCycleLR(sgd, {0.1, 0.2}, {.total_steps = 5}), "a max_lr for each of 1 groups, got 2");
  CHECK_REFUSED(optim::OneCycleLR(other, 0.1, {.total_steps = 5}), "Adagrad has no momentum to cycle");
  CHECK_REFUSED(optim::StepLR(sgd, 0), "StepLR: expected a positive step_size, got 0");
  CHECK_REFUSED(optim::LinearLR(sgd, {.start_factor = 0}), "LinearLR: expected start_factor in (0, 1]");
  CHECK_REFUSED(optim::CosineAnnealingLR(sgd, 0), "expected a positive t_max");
  CHECK_REFUSED(optim::SequentialLR(sgd, {cycle, cycle}, {}), "expected 1 rising milestones");
  CHECK_REFUSED(optim::ChainedScheduler({cycle, optim::ConstantLR(other)}), "scheduler 1 belongs to another optimizer");
  ag::StateDict state = snapshot(cycle.state_dict());
  state.at("last_epoch").fill_(6);
  CHECK_REFUSED(cycle.load_state_dict(state), "expected last_epoch in [0, 5] for this OneCycleLR, got 6");
}
