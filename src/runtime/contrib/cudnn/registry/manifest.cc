#include "registry/manifest.h"

#include <unistd.h>

#include "support/files.h"
#include "support/json.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr int kFormat = 1;

// It also checks the types of the members that only Python reads.
void Fill(Manifest& manifest, const std::filesystem::path& folder) {
  const json::Value root = json::Parse(manifest.text);
  const int64_t format = json::Integer(json::Member(root, "tvm_cudnn_model"));
  if (format != kFormat) {
    throw ValueError(Concat("it has format ", format, ", but this release reads format ", kFormat,
                            ": upgrade tvm-cudnn, or compile the model again"));
  }
  manifest.device = json::Text(json::Member(root, "device"));
  if (manifest.device != "cpu" && manifest.device != "cuda") {
    throw ValueError("its device must be cpu or cuda, not " + Quote(manifest.device));
  }
  for (const json::Value& input : json::Items(json::Member(root, "inputs"))) {
    manifest.input_names.push_back(json::Text(json::Member(input, "name")));
    json::Text(json::Member(input, "dtype"));
    for (const json::Value& extent : json::Items(json::Member(input, "shape"))) {
      if (!json::IsText(extent)) json::Integer(extent);
    }
  }
  for (const json::Value& output : json::Items(json::Member(root, "outputs"))) json::Text(output);
  for (const json::Value& layer : json::Items(json::Member(root, "layers"))) {
    json::Text(json::Member(layer, "name"));
    json::Text(json::Member(layer, "problem"));
    json::Items(json::Member(layer, "extents"));
  }
  // The loader would crash on a library that is cut short.
  manifest.library = folder / json::Text(json::Member(root, "library"));
  const auto bytes = static_cast<uintmax_t>(json::Integer(json::Member(root, "library_bytes")));
  std::error_code error;
  const uintmax_t found = std::filesystem::file_size(manifest.library, error);
  const std::string name = Quote(manifest.library.filename().string());
  if (error) throw ValueError(Concat("cannot read its library ", name, ": ", error.message()));
  if (found != bytes) {
    throw ValueError(Concat("its library ", name, " has ", found, " bytes, not ", bytes));
  }
}

}  // namespace

Manifest Manifest::Read(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "manifest.json";
  std::error_code error;
  if (!std::filesystem::exists(path, error) && !error) {
    throw ValueError(Concat(folder.string(), std::filesystem::exists(folder, error)
                                                 ? " is not a folder made by tvm-cudnn compile"
                                                 : " does not exist"));
  }
  Manifest manifest{ReadTextFile(path)};
  InContext(path.string(), [&] { Fill(manifest, std::filesystem::absolute(folder)); });
  return manifest;
}

SettingValues SettingsFor(const std::filesystem::path& folder) {
  const std::filesystem::path plans = std::filesystem::absolute(folder) / "plans";
  SettingValues changes = {{"plan_dir", plans}};
  if (CurrentSettings().at("plan_store") == "read_write" && eaccess(plans.c_str(), W_OK) != 0) {
    changes["plan_store"] = "read_only";
  }
  return changes;
}

}  // namespace tvm_cudnn
