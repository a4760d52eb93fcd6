#include "compile/plan.hpp"

#include <algorithm>
#include <mutex>
#include <optional>

#include "compile/ranks.hpp"
#include "compile/report.hpp"
#include "ops/elementwise/pointwise.hpp"
#include "ops/random/random.hpp"

namespace autograd::detail {
namespace {

constexpr std::int64_t number_bytes = sizeof(std::int64_t);

/// A storage whose memory is somebody else's.
std::shared_ptr<Storage> window(void* address, std::int64_t bytes, Device device) {
  return std::make_shared<Storage>(address, bytes, device, nullptr);
}

/// While one exists, kernels are launched as they would have been when `record` was made: under its settings and, if it
/// draws random numbers, with no other thread drawing.
class AsRecorded {
 public:
  AsRecorded(const Record& record, const Binding& binding) {
    for (std::size_t b = 0; b < record.buffers.size() && !turn_; ++b) {
      const Record::Buffer& buffer = record.buffers[b];
      const Storage* const storage = binding.places[b].storage.get();
      const bool could_be = buffer.is_input() && buffer.changes > 0 && buffer.bytes == 2 * number_bytes;
      if (could_be && storage != nullptr && is_generator(*storage)) turn_ = lock_generators();
    }
    if (record.settings.are_current()) return;
    later_.emplace();
    put_in_force(record.settings);
  }
  AsRecorded(const AsRecorded&) = delete;
  AsRecorded& operator=(const AsRecorded&) = delete;
  ~AsRecorded() {
    if (later_) put_in_force(std::move(*later_));
  }

 private:
  static void put_in_force(Settings settings) {
    backends::cudnn = std::move(settings.cudnn);
    backends::cuda = settings.cuda;
  }

  std::unique_lock<std::recursive_mutex> turn_;
  std::optional<Settings> later_;
};

/// Has the steps read the numbers that `varies` marks from `buffer`, where they lie in order.
void read_numbers_from(std::size_t buffer, const std::vector<bool>& varies, Trace& trace) {
  auto next = varies.begin();
  std::int64_t offset = 0;
  for (Trace::Step& step : trace.steps) {
    const auto* const recorded = dynamic_cast<const Pointwise*>(step.op.get());
    if (recorded == nullptr) continue;
    Pointwise op = *recorded;
    std::ptrdiff_t position = 0;
    for (std::optional<Scalar>& constant : op.constants) {
      if (constant && *next++) {
        constant.reset();
        const Layout number{{}, {}, offset++, op.compute == int64 ? int64 : float64, trace.device};
        step.inputs.insert(step.inputs.begin() + position, {buffer, number});
      }
      position += constant ? 0 : 1;
    }
    step.op = std::make_shared<const Pointwise>(std::move(op));
  }
}

}  // namespace

void run_eagerly(const Record& record, const Binding& binding) {
  agree_on_launch(record, {});
  const AsRecorded as_recorded{record, binding};
  std::vector<std::size_t> uses_left(record.buffers.size());
  for (const Record::Operand& operand : record.operands) ++uses_left[operand.buffer];

  std::vector<std::shared_ptr<Storage>> memory(record.buffers.size());
  const auto bind = [&](const std::vector<Trace::Value>& values) {
    Tensors tensors;
    for (const auto& [b, layout] : values) {
      const Record::Buffer& buffer = record.buffers[b];
      if (memory[b] == nullptr) {
        memory[b] = buffer.is_input() ? window(binding.places[b].address(), buffer.bytes, record.device)
                                      : allocate(buffer.bytes, record.device);
      }
      tensors.push_back(make_tensor(memory[b], layout));
      if (--uses_left[b] == 0) memory[b].reset();
    }
    return tensors;
  };
  for (const Trace::Step& step : record.unpacked_steps()) {
    const Tensors inputs = bind(step.inputs);
    const Tensors outputs = bind(step.outputs);
    step.op->run(inputs, outputs);
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      Storage* const result = binding.places[step.outputs[k].buffer].storage.get();
      if (result != nullptr && result->is_pending()) result->lodge_in(outputs[k].impl()->storage);
    }
  }
}

Plan::Plan(Record record, const Binding& first, std::vector<bool> varies, const Rewrite& rewrite,
           std::shared_ptr<Arena> arena)
    : record_(std::move(record)),
      varies_(std::move(varies)),
      fixed_(first.numbers),
      inputs_(allocate(std::ranges::count(varies_, true) * number_bytes, record_.device)),
      arena_(std::move(arena)),
      program_(rewrite(make_trace())),
      ports_(record_, first, program_.trace(), *arena_) {}

Trace Plan::make_trace() const {
  Trace trace{.device = record_.device, .steps = record_.unpacked_steps()};
  for (const auto& [role, bytes, lead, changes] : record_.buffers) {
    trace.buffers.push_back({bytes, role == Record::Role::temporary ? nullptr : window(nullptr, bytes, trace.device),
                             role == Record::Role::argument});
  }
  if (inputs_->bytes() == 0) return trace;
  read_numbers_from(trace.buffers.size(), varies_, trace);
  trace.buffers.push_back({inputs_->bytes(), inputs_, true});
  return trace;
}

std::vector<bool> Plan::varying_with(const Binding& binding) const {
  std::vector<bool> varies = varies_;
  for (std::size_t i = 0; i < fixed_.size(); ++i) varies[i] = varies[i] || binding.numbers[i] != fixed_[i];
  return varies;
}

void Plan::send_numbers(const std::vector<std::int64_t>& numbers) {
  std::vector<std::int64_t> wanted;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (varies_[i]) wanted.push_back(numbers[i]);
  }
  if (wanted == sent_) return;
  if (record_.device.is_cpu()) {
    std::ranges::copy(wanted, static_cast<std::int64_t*>(inputs_->data()));
  } else {
    gpu::copy(inputs_->data(), record_.device, wanted.data(), Device::cpu(), inputs_->bytes());
  }
  ++inputs_->version;
  sent_ = std::move(wanted);
}

void Plan::run(const Binding& binding) {
  program_.place_in(*arena_);
  if (ports_.settle(binding.places) && program_.has_graph()) {
    program_.drop_graph();
    ++graphs_lost_;
  }
  // The more graphs have been lost, the longer the ports must stay in place before another is worth its capture.
  constexpr std::int64_t longest_wait = 16;
  const Launch launch =
      agree_on_launch(record_, {.graph = program_.has_graph() ? graph_name_ : 0,
                                .may_capture = ports_.calls_in_place() >= std::min(graphs_lost_, longest_wait)});
  if (launch.graph == 0) {
    program_.drop_graph();
    graph_name_ = name_of_new_graph();
  }

  const AsRecorded as_recorded{record_, binding};
  send_numbers(binding.numbers);
  ports_.connect(binding.places);
  program_.run(launch.may_capture);
  ports_.deliver(binding.places);
}

Profile Plan::profile(const Binding& binding) {
  const AsRecorded as_recorded{record_, binding};
  ports_.connect(binding.places);
  const std::vector<double> milliseconds = program_.run_timed();
  ports_.deliver(binding.places);
  return make_profile(program_.trace(), milliseconds);
}

}  // namespace autograd::detail
