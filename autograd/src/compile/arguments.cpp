#include "compile/arguments.hpp"

#include <algorithm>

#include "compile/recorder.hpp"
#include "ops/copy.hpp"

namespace autograd::detail {

Arguments::Arguments(TensorSpan first) : versions_(first.size()) {
  for (const Tensor& argument : first) {
    layouts_.push_back(dense_like(layout_of(argument)));
    stand_ins_.push_back(allocate(layouts_.back()));
  }
}

bool Arguments::match(TensorSpan given) const {
  return std::equal(layouts_.begin(), layouts_.end(), given.begin(), given.end(),
                    [](const Layout& own, const Tensor& other) {
                      return own.shape == other.shape() && own.dtype == other.dtype() && own.device == other.device();
                    });
}

void Arguments::connect(Trace& trace) {
  for (const Trace::Step& step : trace.intake) {
    const Trace::Value& result = step.outputs[0];
    intake_.push_back({step.op, step.inputs[0], make_tensor(trace.buffers[result.buffer].storage, result.layout)});
    const std::size_t argument = step.inputs[0].buffer;
    trace.buffers[argument].storage = nullptr;
    // The function may have returned its argument, or kept it.
    if (stand_ins_[argument].impl()->storage.use_count() == 1) stand_ins_[argument] = {};
  }
}

void Arguments::pass_in(TensorSpan given) {
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (stand_ins_[i].defined()) versions_[i] = storage_of(stand_ins_[i].copy_(given[i])).version;
  }
  for (const Intake& step : intake_) {
    const Layout& traced = layouts_[step.input.buffer];
    Tensor whole = given[step.input.buffer];
    require_memory("compile", whole);
    if (!layout_of(whole).has_strides(traced.strides)) whole = copy_as(whole, traced);
    Layout part = step.input.layout;
    part.offset += layout_of(whole).offset;
    const Tensor input = make_tensor(whole.impl()->storage, std::move(part));
    step.op->run({&input, 1}, {&step.result, 1});
  }
}

void Arguments::pass_back(TensorSpan given) const {
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (stand_ins_[i].defined() && storage_of(stand_ins_[i]).version != versions_[i]) given[i].copy_(stand_ins_[i]);
  }
}

}  // namespace autograd::detail
