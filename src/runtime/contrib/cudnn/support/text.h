#ifndef TVM_CUDNN_SUPPORT_TEXT_H_
#define TVM_CUDNN_SUPPORT_TEXT_H_

#include <array>
#include <cstdint>
#include <locale>
#include <sstream>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tvm_cudnn/error.h"

namespace tvm_cudnn {

template <typename Part>
constexpr bool kIsWholeNumber = std::is_integral_v<Part> && sizeof(std::decay_t<Part>) > 1;

template <typename Part>
void Append(std::string& text, const Part& part) {
  if constexpr (kIsWholeNumber<Part>) {
    text += std::to_string(part);
  } else {
    text += std::string_view{part};
  }
}

/// The parts as a stream would print them. Making a stream is slow, so most texts go without.
template <typename... Parts>
std::string Concat(const Parts&... parts) {
  if constexpr (((kIsWholeNumber<Parts> ||
                  std::is_convertible_v<const Parts&, std::string_view>)&&...)) {
    std::string text;
    (Append(text, parts), ...);
    return text;
  } else {
    std::ostringstream out;
    out.imbue(std::locale::classic());
    (out << ... << parts);
    return out.str();
  }
}

template <typename Range>
std::string Join(const Range& items, std::string_view separator) {
  std::string joined;
  std::string_view before;
  for (const auto& item : items) {
    joined += Concat(before, item);
    before = separator;
  }
  return joined;
}

std::string Lower(std::string_view text);
std::string Upper(std::string_view text);
bool EqualIgnoringCase(std::string_view a, std::string_view b);
std::string_view Trim(std::string_view text);
std::vector<std::string> Split(std::string_view text, char separator);

/// A user's text for an error message: in quotes, short, and printable.
std::string Quote(std::string_view text);

/// For a user's text that is kept and shown again, which Python would fail to decode. Throws
/// ValueError.
void CheckUtf8(std::string_view text);

/// Throws ValueError.
int64_t ParseInteger(std::string_view text);

/// The fewest digits that read back as this number.
std::string ShortestText(double value);

/// The enumerator whose name `text` is, in any case. `names` are in the enumerators' order.
template <typename Enum, typename Error = ValueError, typename Names>
Enum ParseName(std::string_view text, const Names& names) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (EqualIgnoringCase(names[i], Trim(text))) return static_cast<Enum>(i);
  }
  throw Error(Concat(Quote(text), " is not one of ", Join(names, ", ")));
}

/// Runs `body`, and puts `where` before the message of a caller's mistake that it throws.
template <typename Body>
auto InContext(std::string_view where, const Body& body) {
  try {
    return body();
  } catch (const ValueError& error) {
    throw ValueError(Concat(where, ": ", error.what()));
  } catch (const TypeError& error) {
    throw TypeError(Concat(where, ": ", error.what()));
  }
}

/// 64-bit FNV-1a as 16 hexadecimal digits. Stored files depend on it.
std::string Digest(std::string_view bytes);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_SUPPORT_TEXT_H_
