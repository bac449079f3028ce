#pragma once

#include <string>
#include <vector>

#include "rondel/tensor.h"

namespace rondel::cli {

// A tensor as columns: a row for each item along `axis`. A scalar is one row.
struct CsvColumns {
  std::string name;
  Tensor values;
  std::size_t axis = 0;
};

// With a header. Throws Error unless all have as many rows. An existing file is replaced only once
// the new one is whole.
void write_csv(const std::string& path, const std::vector<CsvColumns>& tensors);

}  // namespace rondel::cli
