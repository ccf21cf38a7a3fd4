#include "support/json.h"

#include <tvm/ffi/function.h>

#include <algorithm>
#include <set>

#include "support/text.h"

namespace tvm_cudnn::json {
namespace {

using tvm::ffi::String;

constexpr size_t kDeepestNesting = 64;

// The parser would overflow the stack on deep nesting, and drop the first of two equal keys.
void CheckStructure(std::string_view text) {
  std::vector<std::set<std::string_view>> open;
  std::string_view last_string;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      const size_t first = ++i;
      while (i < text.size() && text[i] != '"') i += text[i] == '\\' ? 2 : 1;
      last_string = text.substr(first, i - first);
    } else if (c == '[' || c == '{') {
      if (open.size() == kDeepestNesting) {
        throw ValueError(Concat("nested more than ", kDeepestNesting, " deep"));
      }
      open.emplace_back();
    } else if ((c == ']' || c == '}') && !open.empty()) {
      open.pop_back();
    } else if (c == ':' && !open.empty() && !last_string.empty()) {
      if (!open.back().insert(last_string).second) {
        throw ValueError(Concat("line ", std::count(text.begin(), text.begin() + i, '\n') + 1, ": ",
                                Quote(last_string), " is given twice"));
      }
      last_string = {};
    }
  }
}

template <typename T>
T Expect(const Value& value, std::string_view kind) {
  if (auto result = value.as<T>()) return *std::move(result);
  throw ValueError(Concat("expected ", kind, ", found ", Quote(Compact(value))));
}

// Through the registry, since the C++ symbol differs between tvm-ffi's releases.
std::string Stringify(const Value& value, const Value& indent) {
  return tvm::ffi::Function::GetGlobalRequired("ffi.json.Stringify")(value, indent)
      .cast<std::string>();
}

}  // namespace

Value Parse(std::string_view text) {
  CheckUtf8(text);
  CheckStructure(text);
  String error;
  Value value = tvm::ffi::json::Parse(String(text.data(), text.size()), &error);
  if (!error.empty()) throw ValueError(Concat("not JSON: ", error.c_str()));
  return value;
}

std::string Compact(const Value& value) { return Stringify(value, nullptr); }
std::string Indented(const Value& value) { return Stringify(value, 2); }

bool IsNull(const Value& value) { return value == nullptr; }
bool IsText(const Value& value) { return value.as<String>().has_value(); }
bool IsObject(const Value& value) { return value.as<Object>().has_value(); }
bool IsArray(const Value& value) { return value.as<Array>().has_value(); }

std::string Text(const Value& value) { return Expect<String>(value, "a string"); }
int64_t Integer(const Value& value) { return Expect<int64_t>(value, "a whole number"); }
bool Boolean(const Value& value) { return Expect<bool>(value, "true or false"); }

std::vector<Value> Items(const Value& array) {
  const auto items = Expect<Array>(array, "a list");
  return {items.begin(), items.end()};
}

std::vector<std::pair<std::string, Value>> Members(const Value& object) {
  std::vector<std::pair<std::string, Value>> members;
  for (const auto& [key, value] : Expect<Object>(object, "an object")) {
    members.emplace_back(Text(key), value);
  }
  return members;
}

std::optional<Value> Find(const Value& object, const std::string& key) {
  return Expect<Object>(object, "an object").Get(String(key));
}

Value Member(const Value& object, const std::string& key) {
  if (auto value = Find(object, key)) return *value;
  throw ValueError(Concat('"', key, "\" is missing"));
}

}  // namespace tvm_cudnn::json
