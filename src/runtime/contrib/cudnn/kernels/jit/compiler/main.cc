// The other end of CompileInAnotherProcess. It reads the source, the options, and each header's
// name and text, all ended by a zero, and writes the cubin. The caller reports any failure.
#include <deque>
#include <exception>
#include <iostream>
#include <iterator>
#include <sstream>

#include "kernels/jit/cubin.h"

int main() try {
  std::ios::sync_with_stdio(false);
  std::deque<std::string> parts;
  for (std::string part; std::getline(std::cin, part, '\0');) parts.push_back(part);
  std::vector<tvm_cudnn::EmbeddedFile> headers;
  for (size_t i = 2; i + 1 < parts.size(); i += 2) {
    headers.push_back({parts[i].c_str(), parts[i + 1].c_str()});
  }
  std::istringstream words(parts.at(1));
  const std::vector<std::string> options(std::istream_iterator<std::string>(words), {});
  return std::cout << tvm_cudnn::CompileToCubin(parts[0], headers, options) << std::flush ? 0 : 1;
} catch (const std::exception&) {
  return 1;
}
