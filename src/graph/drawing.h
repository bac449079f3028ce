#pragma once

#include <string>
#include <vector>

#include "rondel/annotation.h"

namespace rondel::graph {

// Boxes and arrows, for Graphviz.
struct Drawing {
  struct Box {
    std::string name;
    std::string device;
    int position = 0;
    std::vector<std::string> clusters;  // Outermost first.
  };
  struct Arrow {
    int from = 0;
    int to = 0;
    bool dashed = false;
  };

  std::vector<Box> boxes;
  std::vector<Arrow> arrows;

  Box& add_box(std::string name, int position, const Annotation& annotation) {
    const std::string device = annotation.device.empty() ? "cpu" : annotation.device;
    return boxes.emplace_back(Box{std::move(name), device, position, annotation.components});
  }

  // Depends on nothing but the contents. Any text in them stays text.
  [[nodiscard]] std::string to_dot() const;
};

}  // namespace rondel::graph
