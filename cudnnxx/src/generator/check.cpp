#include "generator/check.hpp"

#include <algorithm>
#include <cmath>
#include <future>
#include <utility>

#include "generator/steps.hpp"
#include "planner/scratch.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail::generator {

namespace {

/// Each kind of data shows faults that the others hide: a small operand that is misread next to a large one, a function
/// outside its domain, an integer that passes through float, operands that are equal or zero, a tie with a bound, a NaN
/// that is dropped.
enum class Data { small, positive, wide, signs, round, special };
constexpr std::size_t kinds = static_cast<std::size_t>(Data::special) + 1;

double sample(Data data, const Slot& slot, double random) {
  const cudnnDataType_t type = slot.layout.type();
  const double size = std::abs(random);
  if (slot.use == Use::host_scalar) {
    if (data == Data::signs || data == Data::round) return 1;
    return data == Data::wide && !slot.sample ? -1 - size : 0.25 + size / 2;
  }
  if (data == Data::signs) return size < 1.0 / 3 ? 0 : random < 0 && type != CUDNN_DATA_UINT8 ? -1 : 1;
  if (is_integer(type)) {
    const double most = data == Data::wide ? std::min(std::ldexp(1, 8 * size_of(type) - 1), 0x1p52) - 1 : 4;
    // Half of the wide ones are so close that float would confuse them.
    if (data == Data::wide && size > 0.5) return std::copysign(most - std::round(8 * (1 - size)), random);
    return std::round(most * (data == Data::positive || type == CUDNN_DATA_UINT8 ? size : random));
  }
  if (data == Data::positive) return 0.25 + 2 * size;
  if (data >= Data::round && size > 0.5) return std::round(std::copysign(32 * size - 16, random)) / 2 + 0.0;
  return data == Data::wide ? std::copysign(std::exp2(12 * size - 5), random) : random;
}

/// One allocation, so that an engine which reads or writes past an operand stays in memory that is ours.
class Arena {
 public:
  std::size_t reserve(std::size_t bytes, Alignment alignment = Alignment{}) {
    constexpr std::size_t guard = 4096;
    // No better aligned than promised.
    const std::size_t offset = size_ + guard + alignment.bytes % Alignment::full;
    size_ = Sequence::footprint(offset + bytes);
    return offset;
  }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  std::size_t size_ = 0;
};

class Checker {
 public:
  Checker(const Target& target, std::vector<Slot> slots, const std::vector<Output>& outputs, bool spreads_nan)
      : target_{target},
        slots_{std::move(slots)},
        schedule_{schedule(outputs, slots_.size(), Purpose::check)},
        spreads_nan_{spreads_nan},
        code_{std::async(std::launch::async, [this] { return Steps::compile(schedule_, target_); })} {
    for (const Output& output : outputs) written_.push_back(*output.place->slot);
  }

  std::optional<std::string> examine(const Executable& engine, const Numerics& numerics) {
    const Aside aside{target_.handle};
    if (!reference_) reference_.emplace(schedule_, code_.get(), target_, slots_);

    // What is read, then the memory that must stay as it is but for the outputs' own elements.
    Arena arena;
    const std::size_t findings = arena.reserve(sizeof(Findings));
    const std::size_t start = arena.size();
    const std::size_t count = slots_.size();
    std::vector<std::size_t> offsets(2 * count);
    std::size_t longest = schedule_.largest * sizeof(float);
    for (std::size_t i = 0; i < count; ++i) {
      const Layout& layout = slots_[i].layout;
      if (is_read(i)) offsets[i] = arena.reserve(layout.size_bytes(), layout.alignment());
      longest = std::max(longest, layout.size_bytes());
    }
    const std::size_t workspace = arena.reserve(std::max(engine.workspace_size(), reference_->workspace_size()));
    const std::size_t watched = arena.size();
    for (const std::size_t i : written_) {
      offsets[count + i] = arena.reserve(slots_[i].layout.size_bytes(), slots_[i].layout.alignment());
    }
    arena.reserve(longest);

    const Scratch memory{arena.size(), aside.stream(), target_.allocator};
    cudaStream_t stream = aside.stream().native();
    const auto copy = [&](void* to, const void* from, std::size_t bytes) {
      check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copying scratch memory");
    };
    Findings found;
    const bool is_coarse = numerics.tf32 || numerics.fft || numerics.winograd || numerics.reduced_precision_reduction;
    Arguments arguments{.findings = reinterpret_cast<Findings*>(memory.data() + findings),
                        .slack = is_coarse ? 0x1p-9F : 0x1p-15F};
    copy(arguments.findings, &found, sizeof(found));
    // In a small problem a fault may touch only a few values, and change each only now and then.
    const std::size_t rounds = std::clamp<std::size_t>((1 << 16) / longest, 1, 8);
    for (std::size_t run = 0; run < rounds * kinds; ++run) {
      const auto data = static_cast<Data>(run % kinds);
      check(cudaMemsetAsync(memory.data() + start, 0xff, memory.size() - start, stream), "filling scratch memory");
      std::vector<void*> places(2 * count);
      std::vector<float> numbers(count);
      for (std::size_t i = 0; i < count; ++i) {
        places[i] = memory.data() + offsets[i];
        places[count + i] = memory.data() + offsets[count + i];
        if (slots_[i].use == Use::host_scalar) {
          places[i] =
              &(numbers[i] = static_cast<float>(sample(data, slots_[i], std::sin(i + 1 + run / kinds * count))));
        } else if (is_read(i)) {
          fill(slots_[i], places[i], values(run, i), aside.stream());
        }
      }

      // The engine gets copies of what it overwrites: an operand that it updates, or one that an output may replace.
      std::vector<void*> operands(places.begin(), places.begin() + count);
      bool has_clean_gaps = true;
      for (const std::size_t i : written_) {
        const std::vector<std::size_t>& replaced = slots_[i].may_replace;
        const bool in_place = data != Data::small && !replaced.empty();
        const std::size_t old = in_place ? replaced[run % replaced.size()] : i;
        operands[i] = places[count + i];
        if (!is_read(old) || (in_place && operands[old] != places[old])) continue;
        copy(operands[old] = operands[i], places[old], slots_[i].layout.size_bytes());
        has_clean_gaps &= slots_[i].layout.size() == slots_[i].layout.count();
      }
      engine.run(target_.handle, operands, memory.data() + workspace);

      arguments.spreads_nan = static_cast<std::int32_t>(spreads_nan_ && data == Data::special);
      reference_->run(target_.handle, places, memory.data() + workspace, arguments);
      if (has_clean_gaps) scan(memory.span().subspan(watched), arguments.findings, stream);
    }
    copy(&found, arguments.findings, sizeof(found));
    aside.stream().synchronize();
    return verdict(found);
  }

 private:
  [[nodiscard]] std::optional<std::string> verdict(const Findings& found) const {
    if (found.wrong >= 0) {
      return fmt::format("gave {} for {} in {} when it was checked", found.got, found.expected,
                         slots_[found.wrong].name);
    }
    if (found.wrote_outside != 0) return "wrote outside its outputs when it was checked";
    for (const std::size_t i : written_) {
      if (!found.is_judged[i])
        return fmt::format("cannot be checked, as random data says nothing of {}", slots_[i].name);
    }
    if (schedule_.conditions > max_conditions)
      return fmt::format("cannot be checked, as it has more than {} conditions", max_conditions);
    // A fault could hide on the side that was never taken.
    if (std::cmp_less(std::ranges::count(found.outcomes, std::array{true, true}), schedule_.conditions))
      return "cannot be checked, as random data does not decide each of its conditions both ways";
    return std::nullopt;
  }

  [[nodiscard]] bool is_read(std::size_t slot) const {
    return slots_[slot].use == Use::read || schedule_.slots_read.contains(slot);
  }

  /// They repeat where the operand is longer.
  [[nodiscard]] std::vector<double> values(std::size_t run, std::size_t slot) const {
    const auto data = static_cast<Data>(run % kinds);
    const Slot& described = slots_[slot];
    if (described.rises_to) return rising_values(described, run);
    std::vector values = random_values(described.layout.size(), run * slots_.size() + slot);
    for (double& value : values) value = described.sample.value_or(sample(data, described, value));
    if (data == Data::special && !is_integer(described.layout.type()) && values.size() > 1) {
      const auto at = [&](double share) -> double& { return values[std::fmod(share * (slot + 1), 1) * values.size()]; };
      if (values.size() > 16 && !described.is_finite) at(0.414) = INFINITY, at(0.732) = -INFINITY;
      at(0.618) = NAN;
    }
    return values;
  }

  void scan(DeviceSpan<std::byte> region, Findings* findings, cudaStream_t stream) const {
    void* words = region.data();
    auto count = static_cast<std::int64_t>(region.size() / sizeof(std::int64_t));
    std::array<void*, 3> parameters{&words, &count, &findings};
    launch(reference_->kernel("scan"), count, parameters, stream);
  }

  Target target_;
  std::vector<Slot> slots_;
  Schedule schedule_;
  bool spreads_nan_;
  std::vector<std::size_t> written_;
  std::optional<Steps> reference_;
  /// Last, since its end waits for the thread that reads the others.
  std::shared_future<std::string> code_;
};

}  // namespace

Check checker(const Target& target, const std::vector<Slot>& slots, const std::vector<Output>& outputs,
              bool spreads_nan) {
  return std::bind_front(&Checker::examine, std::make_shared<Checker>(target, slots, outputs, spreads_nan));
}

}  // namespace cudnnxx::detail::generator
