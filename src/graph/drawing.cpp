#include "graph/drawing.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "base/fail.h"

namespace rondel::graph {
namespace {

// Control characters and bad UTF-8 become visible escapes. Graphviz gives meaning to backslashes
// and to HTML entities, and its parser has a limit on the length of a string.
std::string escaped(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  const std::string visible = quote(text.substr(0, kLongest));
  std::string safe;
  for (std::size_t i = 1; i + 1 < visible.size(); ++i) {
    const char c = visible[i];
    if (c == '\\' && (visible[i + 1] == '"' || visible[i + 1] == '\\')) {
      safe += {c, visible[++i]};  // Already as DOT wants it.
    } else if (c == '\\' || c == '&') {
      safe += c == '&' ? "&amp;" : "\\\\";
    } else {
      safe += c;
    }
  }
  return text.size() > kLongest ? safe + "..." : safe;
}

// The CPU is blue, and the others are spread round the circle of hues in order of name.
double hue_of(const std::string& device, const std::set<std::string>& devices) {
  if (device == "cpu") return 0.58;
  const auto rank = static_cast<double>(std::distance(devices.begin(), devices.find(device)) + 1);
  const double hue = 0.58 + rank / static_cast<double>(devices.size() + 1);
  return hue < 1 ? hue : hue - 1;
}

}  // namespace

std::string Drawing::to_dot() const {
  std::set<std::string> devices;
  for (const Box& box : boxes) devices.insert(box.device);
  devices.erase("cpu");
  std::vector<std::size_t> order(boxes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, [&](std::size_t a, std::size_t b) { return boxes[a].clusters < boxes[b].clusters; });

  std::string dot = "digraph rondel {\nnode [shape=box, style=filled];\n";
  const auto out = std::back_inserter(dot);
  std::vector<std::string> open;
  int clusters = 0;
  const auto move_to = [&](const std::vector<std::string>& path) {
    const auto shared = std::ranges::mismatch(open, path).in1 - open.begin();
    for (; std::ssize(open) > shared; open.pop_back()) dot += "}\n";
    while (open.size() < path.size()) {
      fmt::format_to(out, "subgraph cluster_{} {{\nlabel=\"{}\";\n", clusters++,
                     escaped(open.emplace_back(path[open.size()])));
    }
  };
  for (const std::size_t index : order) {
    const Box& box = boxes[index];
    move_to(box.clusters);
    fmt::format_to(out, "n{} [label=\"{}\\n{}, position {}\", fillcolor=\"{:.3f} 0.3 1\"];\n",
                   index, escaped(box.name), escaped(box.device), box.position,
                   hue_of(box.device, devices));
  }
  move_to({});
  for (const Arrow& arrow : arrows) {
    fmt::format_to(out, "n{} -> n{}{};\n", arrow.from, arrow.to,
                   arrow.dashed ? " [style=dashed]" : "");
  }
  return dot + "}\n";
}

}  // namespace rondel::graph
