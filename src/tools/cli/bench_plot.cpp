// An SVG of the wavefront and the scaling curve.
#include <fmt/format.h>

#include <array>
#include <cmath>
#include <filesystem>
#include <map>
#include <set>

#include "bench_results.h"
#include "text_files.h"

namespace rondel::cli {
namespace {

constexpr std::array kColours{"#0072b2", "#e69f00", "#009e73", "#cc79a7",
                              "#56b4e9", "#d55e00", "#7a5195", "#8c8c00"};
constexpr double kWidth = 900;
constexpr double kLeft = 230;  // Of the plots, after the labels.
constexpr double kPlotWidth = kWidth - kLeft - 30;
constexpr std::size_t kMaxLanes = 32;
constexpr std::size_t kMaxBars = 20000;

const char* colour_of(std::size_t index) { return kColours[index % kColours.size()]; }

// Cut to about `most` bytes, between characters.
std::string shortened(std::string text, std::size_t most) {
  if (text.size() <= most) return text;
  while ((text[most] & 0xC0) == 0x80) --most;
  return text.substr(0, most) + "...";
}

// 1, 2 or 5 times a power of ten, giving at most about six ticks.
double tick_step(double range) {
  const double power = std::pow(10, std::floor(std::log10(range / 6)));
  for (const double factor : {1, 2, 5}) {
    if (range / (factor * power) <= 7) return factor * power;
  }
  return 10 * power;
}

class Plot {
 public:
  void text(double x, double y, const std::string& words, const char* style = "") {
    body_ +=
        fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, style, xml_text(words));
  }

  void heading(const std::string& words) {
    y_ += 30;
    text(16, y_, words, "font-size='14' font-weight='bold'");
    y_ += 14;
  }

  // A lane for each chain, or for each operator of a model without a loop.
  void wavefront(const Profile& profile) {
    const auto names = chain_names(profile);
    const bool has_loop = std::ranges::any_of(
        profile.tasks, [](const TaskTime& t) { return t.first_step + t.steps > 1; });
    std::map<std::pair<int, int>, std::vector<const TaskTime*>> lanes;
    std::set<int> threads;
    std::size_t bars = 0;
    for (const TaskTime& task : profile.tasks) {
      const NetReport& net = profile.plan.nets[task.net];
      // Around a loop, all the other work shares a lane.
      const bool is_leaf = net.steps > 1 || (task.op >= 0 && net.operators[task.op].nets.empty());
      const std::pair lane =
          has_loop && net.steps == 1 ? std::pair(-1, 0) : std::pair(task.net, task.chain);
      if (!is_leaf || (lanes.size() == kMaxLanes && !lanes.contains(lane)) || ++bars > kMaxBars)
        continue;
      lanes[lane].push_back(&task);
      threads.insert(task.thread);
    }

    const double per_ns = kPlotWidth / std::max(profile.run_ns, 1.0);
    const double top = y_;
    for (const auto& [lane, tasks] : lanes) {
      text(kLeft - 8, y_ + 14,
           lane.first < 0 ? "outside the loops" : shortened(names[lane.first][lane.second], 32),
           "text-anchor='end'");
      for (const TaskTime* task : tasks) {
        const double width =
            task->duration_ns * per_ns;  // A wide bar leaves a gap before the next.
        body_ += fmt::format("<rect x='{:.2f}' y='{:.0f}' width='{:.2f}' height='18' fill='{}'/>\n",
                             kLeft + task->start_ns * per_ns, y_ + 1, width > 3 ? width - 1 : width,
                             colour_of(task->thread));
      }
      y_ += 22;
    }
    const double range_us = std::max(profile.run_ns, 1.0) / 1e3;
    const double step = tick_step(range_us);
    for (int tick = 0; tick * step <= range_us; ++tick) {
      const double x = kLeft + tick * step * 1e3 * per_ns;
      line(x, top, x, y_ + 4);
      text(x, y_ + 16, fmt::format("{:g} us", tick * step), "text-anchor='middle'");
    }
    y_ += 36;
    for (int place = 0; const int thread : threads) {
      if (place == std::ssize(kColours)) break;
      key(kLeft + 80 * place++, y_, colour_of(thread), fmt::format("thread {}", thread));
    }
    if (lanes.size() == kMaxLanes || bars > kMaxBars) text(16, y_, "the trace has all the tasks");
  }

  void scaling(const BenchCase& results) {
    constexpr double kHeight = 200;
    double max_threads = 2;
    double top_speed = 2;
    std::map<std::string, std::map<int, const BenchRow*>> curves;
    for (const BenchRow& row : results.rows) {
      const char* kind = row.profile.is_simulated ? ", simulated" : "";
      curves[fmt::format("{}, {}{}", row.strategy, row.partition, kind)][row.threads] = &row;
      max_threads = std::max<double>(max_threads, row.threads);
      top_speed = std::max({top_speed, results.speed_up(row), row.best_speed_up()});
    }
    const double bottom = y_ + kHeight;
    const auto x_of = [&](int threads) {
      return kLeft + kPlotWidth * std::log2(threads) / std::log2(max_threads);
    };
    const auto y_of = [&](double speed) { return bottom - kHeight * speed / top_speed; };
    const double step = tick_step(top_speed);
    for (int tick = 0; tick * step <= top_speed; ++tick) {
      line(kLeft, y_of(tick * step), kLeft + kPlotWidth, y_of(tick * step));
      text(kLeft - 10, y_of(tick * step) + 4, fmt::format("{:g}x", tick * step),
           "text-anchor='end'");
    }

    std::set<int> ticks;
    for (std::size_t index = 0; const auto& [name, rows] : curves) {
      const char* colour = colour_of(index++);
      std::string points;
      for (const auto& [threads, row] : rows) {
        const double x = x_of(threads);
        const double y = y_of(results.speed_up(*row));
        points += fmt::format("{:.1f},{:.1f} ", x, y);
        body_ += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='4' stroke='{}' fill='{}'/>\n", x,
                             y, colour, row->profile.is_simulated ? "white" : colour);
        line(x - 7, y_of(row->best_speed_up()), x + 7, y_of(row->best_speed_up()), colour, 1);
        if (ticks.insert(threads).second)
          text(x, bottom + 18, fmt::to_string(threads), "text-anchor='middle'");
      }
      body_ +=
          fmt::format("<polyline points='{}' fill='none' stroke='{}' stroke-dasharray='{}'/>\n",
                      points, colour, rows.begin()->second->profile.is_simulated ? "5 4" : "none");
      key(16, y_ += 16, colour, name);
    }
    text(kLeft + kPlotWidth / 2, bottom + 36,
         "threads; a level bar is the best that the critical path allows", "text-anchor='middle'");
    y_ = std::max(y_, bottom + 36);
  }

  [[nodiscard]] std::string svg() const {
    return fmt::format(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
        "font-family='sans-serif' font-size='11' fill='#222'>\n<rect width='100%' height='100%' "
        "fill='white'/>\n{2}</svg>\n",
        kWidth, y_ + 16, body_);
  }

 private:
  void line(double x1, double y1, double x2, double y2, const char* colour = "black",
            double opacity = 0.15) {
    body_ += fmt::format("<path d='M{:.1f} {:.1f}L{:.1f} {:.1f}' stroke='{}' opacity='{}'/>\n", x1,
                         y1, x2, y2, colour, opacity);
  }

  void key(double x, double y, const char* colour, const std::string& words) {
    body_ += fmt::format("<rect x='{:.0f}' y='{:.0f}' width='10' height='10' fill='{}'/>\n", x,
                         y - 9, colour);
    text(x + 14, y, words);
  }

  std::string body_;
  double y_ = 0;  // How far down the picture has come.
};

}  // namespace

std::string bench_plot(const std::string& model, const BenchCase& results) {
  const Profile& profile = results.featured().profile;
  Plot plot;
  plot.heading(fmt::format("Tasks of {:?} on {} {}",
                           std::filesystem::path(model).filename().string(), profile.threads,
                           profile.is_simulated ? "cores, simulated" : "threads, measured"));
  plot.wavefront(profile);
  plot.heading("Speed-up over one thread, for " + shortened(results.inputs, 70));
  plot.scaling(results);
  return plot.svg();
}

}  // namespace rondel::cli
