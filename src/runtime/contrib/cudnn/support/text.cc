#include "support/text.h"

#include <iconv.h>

#include <array>
#include <charconv>
#include <iomanip>

namespace tvm_cudnn {

std::string Lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = std::tolower(c, std::locale::classic());
  return result;
}

std::string Upper(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = std::toupper(c, std::locale::classic());
  return result;
}

bool EqualIgnoringCase(std::string_view a, std::string_view b) {
  return a == b || (a.size() == b.size() && Lower(a) == Lower(b));
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (true) {
    const size_t end = text.find(separator);
    parts.emplace_back(Trim(text.substr(0, end)));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

std::string Quote(std::string_view text) {
  constexpr size_t kLongest = 80;
  std::string quoted = "'";
  for (const char c : text.substr(0, kLongest)) {
    if (std::isprint(c, std::locale::classic())) {
      quoted += c;
    } else {
      quoted += Concat("\\x", std::hex, std::setw(2), std::setfill('0'), c & 0xff);
    }
  }
  return quoted + (text.size() > kLongest ? "...'" : "'");
}

void CheckUtf8(std::string_view text) {
  // UTF-16 has room for no surrogate and nothing past U+10FFFF, which Python refuses too.
  iconv_t converter = iconv_open("UTF-16LE", "UTF-8");
  if (reinterpret_cast<intptr_t>(converter) == -1) throw RuntimeError("iconv has no UTF-16");
  std::string wide(2 * text.size(), '\0');
  char* from = const_cast<char*>(text.data());
  char* to = wide.data();
  size_t left = text.size();
  size_t room = wide.size();
  iconv(converter, &from, &left, &to, &room);
  iconv_close(converter);
  if (left > 0) {
    throw ValueError("not UTF-8 at " + Quote({from, left}) + ": save the file as UTF-8");
  }
}

std::string ShortestText(double value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

int64_t ParseInteger(std::string_view text) {
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error == std::errc::result_out_of_range) throw ValueError(Quote(text) + " is too large");
  if (error != std::errc() || stop != end) throw ValueError(Quote(text) + " is not a whole number");
  return value;
}

std::string Digest(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return Concat(std::hex, std::setw(16), std::setfill('0'), hash);
}

}  // namespace tvm_cudnn
