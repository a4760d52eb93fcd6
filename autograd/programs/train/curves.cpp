// Draws the loss and the accuracy side by side, as SVG.
#include <algorithm>
#include <array>
#include <cmath>

#include "metrics.hpp"

namespace programs {
namespace {

constexpr double chart_width = 440;
constexpr double chart_height = 340;
constexpr double left = 60;
constexpr double right = 420;
constexpr double top = 45;
constexpr double bottom = 285;

struct Curve {
  std::string name;
  const char* colour;
  std::vector<double> values{};
};

/// Round values, about five steps apart, that enclose a range.
struct Axis {
  Axis(double least, double most, double smallest_step) {
    const double rough = std::max((most - least) / 5, smallest_step);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    step = power * (rough <= power ? 1 : (rough <= 2 * power ? 2 : (rough <= 5 * power ? 5 : 10)));
    low = std::floor(least / step) * step;
    steps = std::max(static_cast<int>(std::ceil((most - low) / step)), 1);
  }

  [[nodiscard]] double tick(int number) const { return low + (number * step); }
  [[nodiscard]] double share(double value) const { return (value - low) / (steps * step); }

  double step;
  double low;
  int steps;
};

std::string label(double x, double y, std::string_view anchor, std::string_view text,
                  std::string_view colour = "#333") {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}" fill="{}">{}</text>)"
                     "\n",
                     x, y, anchor, colour, text);
}

std::string chart(std::string_view title, const std::array<Curve, 2>& curves, int epochs) {
  std::vector<double> all;
  for (const Curve& curve : curves) {
    std::ranges::copy_if(curve.values, std::back_inserter(all), [](double value) { return std::isfinite(value); });
  }
  if (all.empty()) all = {0, 1};
  const Axis across{0, static_cast<double>(epochs), 1};
  const Axis up{std::ranges::min(all), std::ranges::max(all), 0.01};
  const auto x_of = [&](double epoch) { return std::lerp(left, right, across.share(epoch)); };
  const auto y_of = [&](double value) { return std::lerp(bottom, top, up.share(value)); };

  std::string svg = label(left, top - 18, "start", title) + label((left + right) / 2, bottom + 40, "middle", "epoch");
  for (int i = 0; i <= up.steps; ++i) {
    svg += fmt::format(R"(<path d="M{} {:.1f}H{}" stroke="#ddd"/>)", left, y_of(up.tick(i)), right);
    svg += label(left - 8, y_of(up.tick(i)) + 4, "end", fmt::format("{:g}", up.tick(i)));
  }
  for (int i = 0; i <= across.steps; ++i) {
    svg += label(x_of(across.tick(i)), bottom + 20, "middle", fmt::format("{:g}", across.tick(i)));
  }

  double legend = right - 160;
  for (const Curve& curve : curves) {
    std::string points;
    for (std::size_t i = 0; i < curve.values.size(); ++i) {
      if (!std::isfinite(curve.values[i])) continue;
      const double x = x_of(static_cast<double>(i + 1));
      points += fmt::format("{:.1f},{:.1f} ", x, y_of(curve.values[i]));
      svg +=
          fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5" fill="{}"/>)", x, y_of(curve.values[i]), curve.colour);
    }
    svg += fmt::format(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="2"/>)", points, curve.colour);
    svg += label(legend += 80, top - 18, "end", curve.name, curve.colour);
  }
  return svg;
}

}  // namespace

std::string to_svg(const std::vector<EpochMetrics>& epochs, int total, const std::string& held_name) {
  const auto curves = [&](double Score::* measure, double factor) {
    std::array<Curve, 2> pair{{{"training", "#0072b2"}, {held_name, "#d55e00"}}};
    for (const EpochMetrics& epoch : epochs) {
      pair[0].values.push_back(factor * epoch.train.*measure);
      pair[1].values.push_back(factor * epoch.held.*measure);
    }
    return pair;
  };
  return fmt::format(
      R"svg(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" font-family="sans-serif" font-size="13">
<rect width="{0}" height="{1}" fill="white"/>
{2}<g transform="translate({3})">
{4}</g>
</svg>
)svg",
      2 * chart_width, chart_height, chart("Loss", curves(&Score::loss, 1), total), chart_width,
      chart("Accuracy, %", curves(&Score::accuracy, 100), total));
}

}  // namespace programs
