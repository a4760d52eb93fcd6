#include <algorithm>

#include "reference.hpp"

namespace testing::reference {

namespace {

Number sigmoid(Number x) { return 1.0 / (1.0 + std::exp(-x)); }

/// The sum over every path that collapses to the labels. `probability(step, class)` is that of one step.
Number likelihood(std::span<const std::int32_t> labels, int steps, const std::function<Number(int, int)>& probability) {
  std::vector<int> states{0};
  for (const int label : labels) states.insert(states.end(), {label, 0});
  Values paths(states.size());
  paths[0] = 1;
  for (int step = 0; step < steps; ++step) {
    for (std::size_t s = states.size(); s-- > 0;) {
      if (s >= 1) paths[s] += paths[s - 1];
      if (s >= 2 && states[s] != states[s - 2]) paths[s] += paths[s - 2];
      paths[s] *= probability(step, states[s]);
    }
  }
  return labels.empty() ? paths[0] : paths.back() + paths[paths.size() - 2];
}

/// One direction of one layer.
class Layer {
 public:
  Layer(const cx::detail::Rnn& rnn, const cx::RnnWeightLayout& layout, const Values& weights, int layer, bool reverse)
      : rnn_{rnn}, weights_{weights} {
    const auto find = [&](const std::string& name, bool exists) -> const cx::RnnParameter* {
      if (!exists) return nullptr;
      const auto found = std::ranges::find(
          layout.parameters, name + std::to_string(layer) + (reverse ? "_reverse" : ""), &cx::RnnParameter::name);
      return &layout.parameters.at(found - layout.parameters.begin());
    };
    using enum cx::RnnBias;
    const cx::RnnBias bias = rnn.options.bias;
    input_ = {find("weight_ih_l", layer > 0 || !rnn.options.skip_input),
              find("bias_ih_l", bias == both || bias == input)};
    recurrent_ = {find("weight_hh_l", true), find("bias_hh_l", bias == both || bias == recurrent)};
    projection_ = {find("weight_hr_l", rnn.options.projection_size.has_value())};
  }

  void step(const Values& x, Values& h, Values& c) const {
    const std::size_t size = rnn_.options.hidden_size;
    const Values a = apply(input_, x, recurrent_.matrix->rows);
    const Values b = apply(recurrent_, h, a.size());
    Values next(size);
    for (std::size_t i = 0; i < size; ++i) {
      const auto gate = [&](int number) { return a[number * size + i] + b[number * size + i]; };
      if (rnn_.cell == cx::RnnCell::lstm) {
        c[i] = sigmoid(gate(1)) * clipped(c[i]) + sigmoid(gate(0)) * std::tanh(gate(2));
        next[i] = sigmoid(gate(3)) * std::tanh(clipped(c[i]));
      } else if (rnn_.cell == cx::RnnCell::gru) {
        const Number update = sigmoid(gate(1));
        next[i] = (1.0 - update) * std::tanh(a[2 * size + i] + sigmoid(gate(0)) * b[2 * size + i]) + update * h[i];
      } else {
        next[i] = rnn_.cell == cx::RnnCell::tanh ? std::tanh(gate(0)) : gate(0).real() > 0 ? gate(0) : 0;
      }
    }
    h = apply(projection_, next, h.size());
  }

 private:
  struct Linear {
    const cx::RnnParameter* matrix = nullptr;
    const cx::RnnParameter* bias = nullptr;
  };

  [[nodiscard]] Number clipped(Number c) const {
    const std::optional<double> clip = rnn_.options.cell_clip;
    return clip && std::abs(c.real()) > *clip ? std::copysign(*clip, c.real()) : c;
  }

  /// Without a matrix, x is repeated for each gate.
  [[nodiscard]] Values apply(const Linear& linear, const Values& x, std::size_t rows) const {
    Values y(rows);
    for (std::size_t row = 0; row < rows; ++row) {
      if (linear.bias != nullptr) y[row] = weights_[linear.bias->offset + row];
      if (linear.matrix == nullptr) y[row] += x[row % x.size()];
      for (std::size_t i = 0; linear.matrix != nullptr && i < x.size(); ++i) {
        y[row] += weights_[linear.matrix->offset + row * linear.matrix->columns + i] * x[i];
      }
    }
    return y;
  }

  const cx::detail::Rnn& rnn_;
  const Values& weights_;
  Linear input_, recurrent_, projection_;
};

std::int64_t length_of(const cx::Sequences& sequences, std::int64_t sample) {
  return sequences.lengths.empty() ? sequences.steps : sequences.lengths[sample];
}

/// Which row of x and y holds this step.
std::int64_t row_of(const cx::Sequences& sequences, std::int64_t sample, std::int64_t step) {
  if (sequences.layout == cx::SequenceLayout::time_major) return step * sequences.batch + sample;
  if (sequences.layout == cx::SequenceLayout::batch_major) return sample * sequences.steps + step;
  std::int64_t earlier = 0;
  for (std::int64_t other = 0; other < sequences.batch; ++other) earlier += std::min(step, length_of(sequences, other));
  return earlier + sample;
}

Values get_row(const Values& values, std::size_t row, std::size_t size) {
  return {values.begin() + row * size, values.begin() + (row + 1) * size};
}

void set_row(Values& values, std::size_t row, const Values& to) {
  std::ranges::copy(to, values.begin() + row * to.size());
}

}  // namespace

Function ctc_loss(const cx::CtcLossOptions& options, const cx::CtcTargets& targets) {
  return [=](const std::vector<Values>& inputs) {
    Values losses;
    std::span labels = targets.labels;
    for (std::int64_t sample = 0; sample < options.batch; ++sample) {
      const auto probability = [&](int step, int label) {
        const Values scores = get_row(inputs[0], step * options.batch + sample, options.classes);
        Number sum = 0;
        for (const Number score : scores) sum += std::exp(score);
        return std::exp(scores[label]) / sum;
      };
      const Number total =
          likelihood(labels.first(targets.label_lengths[sample]), targets.input_lengths[sample], probability);
      losses.push_back(total == 0.0 ? 0 : -std::log(total));
      labels = labels.subspan(targets.label_lengths[sample]);
    }
    return std::vector<Values>{losses};
  };
}

Function rnn(const cx::detail::Rnn& rnn, const cx::RnnWeightLayout& weights) {
  return [=](const std::vector<Values>& inputs) {
    const cx::Sequences& sequences = rnn.sequences;
    const int directions = rnn.options.bidirectional ? 2 : 1;
    const std::size_t h_size = rnn.options.projection_size.value_or(rnn.options.hidden_size);
    const std::size_t c_size = rnn.cell == cx::RnnCell::lstm ? rnn.options.hidden_size : 0;
    const std::size_t rows = inputs[0].size() / sequences.features;
    Values x = inputs[0];
    Values hy = inputs[1];
    Values cy = inputs[2];
    for (int index = 0; index < rnn.options.layers; ++index) {
      Values y(rows * directions * h_size);
      for (int direction = 0; direction < directions; ++direction) {
        const Layer layer{rnn, weights, inputs[3], index, direction == 1};
        for (std::int64_t sample = 0; sample < sequences.batch; ++sample) {
          const std::size_t state = (index * directions + direction) * sequences.batch + sample;
          Values h = get_row(hy, state, h_size);
          Values c = get_row(cy, state, c_size);
          const std::int64_t length = length_of(sequences, sample);
          for (std::int64_t step = 0; step < length; ++step) {
            const std::int64_t row = row_of(sequences, sample, direction == 1 ? length - 1 - step : step);
            layer.step(get_row(x, row, x.size() / rows), h, c);
            set_row(y, row * directions + direction, h);
          }
          set_row(hy, state, h);
          set_row(cy, state, c);
        }
      }
      x = y;
    }
    return std::vector{x, hy, cy};
  };
}

}  // namespace testing::reference
