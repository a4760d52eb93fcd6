#include "optim/schedule.hpp"

#include "autograd/creation.hpp"
#include "autograd/optim/lr_scheduler.hpp"
#include "core/tracing.hpp"
#include "device/launch.hpp"
#include "kernels/bookkeeping.hpp"
#include "nn/restore.hpp"

namespace autograd {
namespace detail {
namespace {

constexpr std::int64_t block_rows = 512;

/// (ring, position, rates) -> the last two, in place
struct AdvanceSchedule final : Op {
  bool operator==(const AdvanceSchedule&) const = default;
  [[nodiscard]] std::string_view name() const override { return "advance_schedule"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan /*inputs*/) const override {
    return {Result::in_place(1), Result::in_place(2)};
  }

  void run(TensorSpan inputs, TensorSpan /*outputs*/) const override {
    launch(inputs[0].device(), kernels::AdvanceSchedule{data_of<double>(inputs[0]), 2 * block_rows, inputs[2].numel(),
                                                        data_of<std::int64_t>(inputs[1]), data_of<double>(inputs[2])});
  }
};

}  // namespace

RateSchedule::RateSchedule(std::string_view name, std::shared_ptr<OptimizerState> optimizer, Curve curve)
    : name_(name), optimizer_(std::move(optimizer)), curve_(std::move(curve)) {
  if (optimizer_->initial_lrs().empty()) optimizer_->set_initial_lrs(optimizer_->lrs());
  const Tensor& rates = optimizer_->rates();
  ring_ = empty({2, block_rows * rates.numel() * 2}, {float64, rates.device()});
  position_ = zeros({}, {int64, rates.device()});
  fill_block_of(0);
}

void RateSchedule::fill_block_of(std::int64_t step) {
  const std::int64_t block = step / block_rows;
  const std::vector<double>& initial = optimizer_->initial_lrs();
  std::vector<double> rows;
  for (std::int64_t row = 0; row < block_rows; ++row) {
    for (std::size_t group = 0; group < initial.size(); ++group) {
      const auto [lr, momentum] = curve_.at((block * block_rows) + row, {group, initial[group]});
      rows.insert(rows.end(), {lr.gain, lr.offset, momentum.gain, momentum.offset});
    }
  }
  const Untraced untraced;
  ring_.select(0, block % 2).copy_(tensor(rows));
  ring_lrs_ = initial;
}

void RateSchedule::start() const {
  position_.fill_(-1);
  apply_all(AdvanceSchedule{}, {ring_, position_, optimizer_->rates()});
}

void RateSchedule::count() {
  require<Error>(steps_taken_ < curve_.last_step, name_, "tried to step {} times, but total_steps is {}",
                 steps_taken_ + 1, curve_.last_step);
  // Loading another schedule of this optimizer can change the initial rates.
  if ((steps_taken_ + 1) % block_rows == 0 || ring_lrs_ != optimizer_->initial_lrs()) {
    // Steps that were recorded before the last block was filled have yet to read the one that is now overwritten.
    if (has_recorded_before(std::exchange(filled_at_, next_serial()))) {
      const Eagerly run_them;
    }
    fill_block_of(steps_taken_ + 1);
  }
  ++steps_taken_;
}

void RateSchedule::step() {
  count();
  repeat_in_replays([self = shared_from_this()] { self->count(); });
  apply_all(AdvanceSchedule{}, {ring_, position_, optimizer_->rates()});
}

StateDict RateSchedule::state_dict() const {
  return {{"last_epoch", position_}, {"rates", optimizer_->rates()}, {"base_lrs", optimizer_->initial_tensor()}};
}

void RateSchedule::load_state_dict(const StateDict& state) {
  if (state.contains("last_epoch") && state.at("last_epoch").dim() == 0) {
    const auto steps = state.at("last_epoch").item<std::int64_t>();
    const std::int64_t most = std::min(curve_.last_step, INT64_MAX / 2);
    require(steps >= 0 && steps <= most, "load_state_dict", "expected last_epoch in [0, {}] for this {}, got {}", most,
            name_, steps);
  }
  // The first release stored no initial rates. They were those that the optimizer was made with.
  StateDict whole = state;
  if (!whole.contains("base_lrs")) {
    whole.insert_or_assign("base_lrs", tensor(optimizer_->made_lrs()));
  }
  restore("schedule", state_dict(), whole);
  optimizer_->set_initial_lrs(optimizer_->initial_tensor().tolist<double>());
  steps_taken_ = position_.item<std::int64_t>();
  fill_block_of(steps_taken_);
}

}  // namespace detail

namespace optim {

void LRScheduler::step() { schedule_->step(); }
std::int64_t LRScheduler::last_epoch() const { return schedule_->steps_taken(); }
StateDict LRScheduler::state_dict() const { return schedule_->state_dict(); }
void LRScheduler::load_state_dict(const StateDict& state) { schedule_->load_state_dict(state); }

std::vector<double> LRScheduler::get_last_lr() const { return schedule_->optimizer()->lrs(); }

}  // namespace optim
}  // namespace autograd
