#ifndef TVM_CUDNN_SUPPORT_JSON_H_
#define TVM_CUDNN_SUPPORT_JSON_H_

#include <tvm/ffi/extra/json.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

/// tvm-ffi's JSON, with every mistake in the input thrown as a ValueError.
namespace tvm_cudnn::json {

using tvm::ffi::json::Array;
using tvm::ffi::json::Object;
using tvm::ffi::json::Value;

Value Parse(std::string_view text);
std::string Compact(const Value& value);
std::string Indented(const Value& value);

bool IsNull(const Value& value);
bool IsText(const Value& value);
bool IsObject(const Value& value);
bool IsArray(const Value& value);

std::string Text(const Value& value);
int64_t Integer(const Value& value);
bool Boolean(const Value& value);
std::vector<Value> Items(const Value& array);
std::vector<std::pair<std::string, Value>> Members(const Value& object);
std::optional<Value> Find(const Value& object, const std::string& key);
Value Member(const Value& object, const std::string& key);

}  // namespace tvm_cudnn::json

#endif  // TVM_CUDNN_SUPPORT_JSON_H_
