#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace rondel::serve {

struct ModelFile {
  std::filesystem::path path;
  std::string version = "1";
  // False if a link leads out of the folder in which it was found.
  bool is_confined = true;
};

using ModelFiles = std::map<std::string, ModelFile, std::less<>>;

// The models, by name, in these files, models' folders and repositories. Of numbered versions it
// takes the highest. Throws Error if a place is unreadable, or two models would have one name.
[[nodiscard]] ModelFiles find_models(const std::vector<std::filesystem::path>& places);

}  // namespace rondel::serve
