#include "store/store_file.h"

#include <fstream>
#include <regex>

#include "plan/report_json.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr int kFormat = 1;
constexpr std::array<std::string_view, 2> kKinds = {"plan", "faults"};

std::string Checksum(const json::Value& body) { return Digest(json::Compact(body)); }

SearchRecord SearchFromJson(const json::Value& object) {
  SearchRecord search{json::Integer(json::Member(object, "budget_ms")),
                      {},
                      json::Text(json::Member(object, "chosen_version"))};
  for (const auto& [name, version] : json::Members(json::Member(object, "versions"))) {
    search.versions[name] = json::Text(version);
  }
  return search;
}

json::Object SearchToJson(const SearchRecord& search) {
  json::Object versions;
  for (const auto& [name, version] : search.versions) versions.Set(name, version);
  return {{"budget_ms", search.budget_ms},
          {"versions", versions},
          {"chosen_version", search.chosen_version}};
}

std::string ReadRegularFile(const std::filesystem::path& path) {
  // Opening a pipe would wait for ever.
  if (std::error_code ignored; std::filesystem::is_other(path, ignored)) {
    throw ValueError(path.string() + " is not a regular file");
  }
  return ReadTextFile(path);
}

}  // namespace

StoreEntry ParseEntry(const std::string& text) {
  const json::Value file = json::Parse(text);
  if (const int64_t format = json::Integer(json::Member(file, "format")); format != kFormat) {
    throw ValueError(Concat("it has format ", format, "; this release reads ", kFormat));
  }
  const json::Value body = json::Member(file, "entry");
  if (json::Text(json::Member(file, "checksum")) != Checksum(body)) {
    throw ValueError("its checksum does not match");
  }
  StoreEntry entry{ParseName<StoreEntry::Kind>(json::Text(json::Member(body, "kind")), kKinds),
                   ReportFromJson(body), json::Text(json::Member(body, "settings")),
                   json::Text(json::Member(body, "compiled"))};
  if (entry.kind == StoreEntry::kPlan && entry.report.chosen() == nullptr) {
    throw ValueError("it has no chosen plan");
  }
  if (const auto search = json::Find(body, "search")) entry.search = SearchFromJson(*search);
  return entry;
}

std::string FileNameOf(const StoreEntry& entry) {
  const std::string key = Concat(entry.report.problem.ToString(), "\n", entry.settings, "\n",
                                 json::Compact(ToJson(entry.report.environment)));
  return Concat(Digest(key), ".", kKinds.at(entry.kind), ".v", kFormat, ".json");
}

bool IsEntryName(const std::string& name) {
  static const auto* const form = new std::regex(R"([0-9a-f]{16}\.(plan|faults)\.v[0-9]+\.json)");
  return std::regex_match(name, *form);
}

bool IsLeftoverName(const std::string& name) {
  const std::filesystem::path path(name);
  return IsEntryName(path.stem()) &&
         std::regex_match(path.extension().string(), std::regex(R"(\.(lock|draft-\w{6}))"));
}

bool HasNewerFormat(const std::filesystem::path& entry) {
  if (entry.stem().extension() != Concat(".v", kFormat)) return true;
  try {
    return json::Integer(json::Member(json::Parse(ReadRegularFile(entry)), "format")) > kFormat;
  } catch (const std::invalid_argument&) {
    return false;
  }
}

StoreEntry ReadEntry(const std::filesystem::path& path) {
  const std::string text = ReadRegularFile(path);
  return InContext(path.string(), [&] {
    StoreEntry entry = ParseEntry(text);
    if (FileNameOf(entry) != path.filename()) throw ValueError("it holds the entry of another key");
    return entry;
  });
}

std::optional<Problem> ProblemOfEntry(const std::filesystem::path& path) {
  constexpr std::string_view kKey = R"("problem": ")";
  std::string head(1024, ' ');
  std::ifstream(path).read(head.data(), static_cast<std::streamsize>(head.size()));
  const size_t key = head.find(kKey);
  if (key == std::string::npos) return std::nullopt;
  const size_t start = key + kKey.size();
  try {
    return Problem::Parse(head.substr(start, head.find('"', start) - start));
  } catch (const std::invalid_argument&) {
    return std::nullopt;
  }
}

void WriteEntry(const std::filesystem::path& folder, const StoreEntry& entry, Readers readers) {
  json::Object body = DecisionToJson(entry.report);
  body.Set("kind", std::string(kKinds.at(entry.kind)));
  body.Set("settings", entry.settings);
  if (entry.kind == StoreEntry::kPlan) body.Set("search", SearchToJson(entry.search));
  body.Set("compiled", entry.compiled);
  const json::Object file = {{"format", kFormat}, {"checksum", Checksum(body)}, {"entry", body}};
  WriteFileAtomically(folder / FileNameOf(entry), json::Indented(file) + "\n", readers);
}

}  // namespace tvm_cudnn
