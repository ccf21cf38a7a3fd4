#include "problem/fields.h"

#include <algorithm>
#include <charconv>
#include <tuple>

#include "problem/dtype.h"
#include "problem/epilogue.h"
#include "problem/tensor.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

using Writer = std::function<std::string(const Problem&)>;

constexpr std::array<std::string_view, 6> kLayouts = {"NCW", "NCHW", "NCDHW",
                                                      "NWC", "NHWC", "NDHWC"};

constexpr std::array<std::string_view, 3> kStatisticsNames = {"none", "mean", "variance"};
constexpr std::array<std::string_view, 3> kNormNames = {"none", "layer", "rms"};
constexpr std::array<std::string_view, 4> kPadModeNames = {"zeros", "reflect", "replicate",
                                                           "circular"};

Writer Constant(std::string_view text) {
  return [text](const Problem&) { return std::string(text); };
}

std::vector<std::string> SplitAxes(std::string_view text, size_t rank) {
  std::vector<std::string> parts = AxesOf(text);
  if (parts.size() == 1) parts.resize(rank, parts.front());
  if (parts.size() != rank) {
    throw ValueError(
        Concat(Quote(text), " has ", parts.size(), " axes, where ", rank, " are needed"));
  }
  return parts;
}

Dims ParseAxes(std::string_view text, size_t rank) {
  Dims dims;
  for (const std::string& part : SplitAxes(text, rank)) dims.push_back(ParseInteger(part));
  return dims;
}

// One number, if it serves every axis.
std::string JoinAxes(const std::vector<std::string>& parts) {
  const bool uniform = !parts.empty() && std::equal(parts.begin() + 1, parts.end(), parts.begin());
  return uniform ? parts.front() : Join(parts, "x");
}

Field Count(const char* key, int64_t Problem::*member, Field::Presence presence,
            std::string_view fallback = "1") {
  return {key, presence, [=](Problem& p, std::string_view text) { p.*member = ParseInteger(text); },
          [=](const Problem& p) { return std::to_string(p.*member); },
          presence == Field::kRequired ? nullptr : Constant(fallback)};
}

Field Extents(const char* key, Dims Problem::*member) {
  return {key, Field::kRequired,
          [=](Problem& p, std::string_view text) { p.*member = ParseAxes(text, p.rank()); },
          [=](const Problem& p) { return Join(p.*member, "x"); }};
}

Field Steps(const char* key, Dims Problem::*member) {
  Field field = Extents(key, member);
  field.presence = Field::kPrinted;
  field.write = [full = field.write](const Problem& p) { return JoinAxes(Split(full(p), 'x')); };
  field.fallback = Constant("1");
  return field;
}

Field Flag(const char* key, bool Problem::*member) {
  return {key, Field::kOptional,
          [=](Problem& p, std::string_view text) { p.*member = ParseName<bool>(text, kBooleans); },
          [=](const Problem& p) { return std::string(kBooleans.at(p.*member ? 1 : 0)); },
          Constant("false")};
}

// The first name is the default.
template <typename Enum, size_t kCount>
Field OneOf(const char* key, Enum Problem::*member,
            const std::array<std::string_view, kCount>& names) {
  return {key, Field::kOptional,
          [=](Problem& p, std::string_view text) { p.*member = ParseName<Enum>(text, names); },
          [=](const Problem& p) { return std::string(names.at(static_cast<size_t>(p.*member))); },
          Constant(names[0])};
}

Field Type(const char* key, DType Problem::*member, Field::Presence presence, Writer fallback) {
  return {key, presence, [=](Problem& p, std::string_view text) { p.*member = ParseDType(text); },
          [=](const Problem& p) { return std::string(Name(p.*member)); }, std::move(fallback)};
}

// What makes the output the size over the stride, rounded up. Validation rejects the extents for
// which this gives 0.
int64_t SamePadding(const Problem& p, size_t axis) {
  for (const Dims* dims : {&p.size, &p.filter, &p.stride, &p.dilation}) {
    if (axis >= dims->size() || (*dims)[axis] < 1 || (*dims)[axis] > INT32_MAX) return 0;
  }
  return std::max<int64_t>(FilterReach(p, axis) - 1 - (p.size[axis] - 1) % p.stride[axis], 0);
}

std::pair<int64_t, int64_t> ParseSides(std::string_view text) {
  const std::vector<std::string> sides = Split(text, ':');
  if (sides.size() > 2) throw ValueError(Quote(text) + " is neither a number nor before:after");
  return {ParseInteger(sides.front()), ParseInteger(sides.back())};
}

std::string SidesText(int64_t before, int64_t after) {
  return before == after ? Concat(before) : Concat(before, ":", after);
}

void ReadPad(Problem& p, std::string_view text) {
  p.pad_before.clear();
  p.pad_after.clear();
  for (const std::string& axis : SplitAxes(text, p.rank())) {
    if (axis == "same" || axis == "valid") {
      const int64_t total = axis == "same" ? SamePadding(p, p.pad_before.size()) : 0;
      p.pad_before.push_back(total / 2);
      p.pad_after.push_back(total - total / 2);
      continue;
    }
    const auto [before, after] = ParseSides(axis);
    p.pad_before.push_back(before);
    p.pad_after.push_back(after);
  }
}

std::string WritePad(const Problem& p) {
  std::vector<std::string> axes;
  axes.reserve(p.pad_before.size());
  for (size_t axis = 0; axis < p.pad_before.size(); ++axis) {
    axes.push_back(SidesText(p.pad_before[axis], p.pad_after.at(axis)));
  }
  return JoinAxes(axes);
}

void ReadEpsilon(Problem& p, std::string_view text) {
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, p.epsilon);
  if (error != std::errc() || stop != end) throw ValueError(Quote(text) + " is not a number");
}

void ReadShuffle(Problem& p, std::string_view text) {
  p.shuffle = ParseAxes(text, p.rank());
  if (p.shuffle == Dims(p.rank(), 1)) p.shuffle.clear();
}

void ReadLayout(Problem& p, std::string_view text) {
  const auto index = ParseName<size_t>(text, kLayouts);
  if (index % 3 + 1 != p.rank()) {
    throw ValueError(Concat(kLayouts.at(index), " does not have ", p.rank(), " spatial axes"));
  }
  p.layout = index < 3 ? Layout::kChannelsFirst : Layout::kChannelsLast;
}

std::string LayoutName(Layout layout, size_t rank) {
  return std::string(kLayouts.at((layout == Layout::kChannelsLast ? 3 : 0) + rank - 1));
}

// A key about one operand's format. Its default is its value for an operand with the default
// format.
Field OfOperand(Role role, std::string_view suffix,
                const std::function<void(const Problem&, Format&, std::string_view)>& read,
                const Writer& write) {
  const auto plain = [=](Problem p) {
    p.formats[role] = {};
    return write(p);
  };
  const auto write_if_used = [=](const Problem& p) {
    return HasOperand(p, role) ? write(p) : plain(p);
  };
  return {Concat(Name(role), "_", suffix),
          Field::kFormat,
          [=](Problem& p, std::string_view text) { read(p, p.formats[role], text); },
          write_if_used,
          plain,
          role};
}

void AddOperandFields(Role role, std::vector<Field>& fields) {
  if (role != Role::kX && role != Role::kW && role != Role::kY) {
    fields.push_back(OfOperand(
        role, "dtype",
        [](const Problem&, Format& format, auto text) { format.dtype = ParseDType(text); },
        [=](const Problem& p) { return std::string(Name(Describe(p, role).dtype)); }));
  }
  fields.push_back(OfOperand(
      role, "strides",
      [](const Problem& p, Format& format, auto text) {
        format.strides = FromLayoutOrder(ParseAxes(text, p.rank() + 2), p.layout);
      },
      [=](const Problem& p) {
        return Join(ToLayoutOrder(Describe(p, role).strides, p.layout), "x");
      }));
  fields.push_back(OfOperand(
      role, "align",
      [](const Problem&, Format& format, auto text) {
        const int64_t bytes = ParseInteger(text);
        if (bytes < 1 || (bytes & (bytes - 1)) != 0) {
          throw ValueError(Quote(text) + " is not a power of two");
        }
        format.alignment = static_cast<int>(std::min<int64_t>(bytes, kFullAlignment));
      },
      [=](const Problem& p) { return std::to_string(p.formats[role].alignment); }));
}

// Stored plans are found by their problem's text, so a new field must be optional.
std::vector<Field> MakeFields() {
  std::vector<Field> fields = {
      Count("n", &Problem::n, Field::kRequired),
      Count("c", &Problem::c, Field::kRequired),
      Count("k", &Problem::k, Field::kRequired),
      Extents("size", &Problem::size),
      Extents("filter", &Problem::filter),
      Steps("stride", &Problem::stride),
      {"pad", Field::kPrinted, ReadPad, WritePad, Constant("0")},
      Steps("dilation", &Problem::dilation),
      Count("groups", &Problem::groups, Field::kPrinted),
      {"layout", Field::kPrinted, ReadLayout,
       [](const Problem& p) { return LayoutName(p.layout, p.rank()); },
       [](const Problem& p) { return LayoutName(Layout::kChannelsFirst, p.rank()); }},
      Type("dtype", &Problem::dtype, Field::kPrinted, Constant("float32")),
      Type("out_dtype", &Problem::out_dtype, Field::kOptional,
           [](const Problem& p) { return std::string(Name(p.dtype)); }),
      {"epilogue", Field::kOptional,
       [](Problem& p, std::string_view text) { p.epilogue = ParseEpilogue(text); },
       [](const Problem& p) { return EpilogueText(p.epilogue); }, Constant("none")},
      {"pass", Field::kPrinted,
       [](Problem& p, std::string_view text) { p.pass = ParseName<Pass>(text, kPassNames); },
       [](const Problem& p) { return std::string(Name(p.pass)); }, Constant("forward")},
      Type("accumulate", &Problem::accumulate, Field::kOptional,
           [](const Problem& p) { return std::string(Name(DefaultAccumulator(p.dtype))); }),
      Flag("flip", &Problem::flip),
      Flag("in_place", &Problem::in_place),
      Flag("prepared", &Problem::prepared),
      Count("pad_value", &Problem::pad_value, Field::kOptional, "0"),
      {"prologue", Field::kOptional,
       [](Problem& p, std::string_view text) { p.prologue = ParseEpilogue(text); },
       [](const Problem& p) { return EpilogueText(p.prologue); }, Constant("none")},
      {"per_sample", Field::kOptional, Flag("", &Problem::per_sample).read,
       [](const Problem& p) { return std::string(kBooleans.at(p.per_sample && p.n != 1 ? 1 : 0)); },
       Constant("false")},
      OneOf("statistics", &Problem::statistics, kStatisticsNames),
      OneOf("norm", &Problem::norm, kNormNames),
      {"epsilon", Field::kOptional, ReadEpsilon,
       [](const Problem& p) { return ShortestText(p.epsilon); }, Constant("1e-05")},
      OneOf("pad_mode", &Problem::pad_mode, kPadModeNames),
      {"shuffle", Field::kOptional, ReadShuffle,
       [](const Problem& p) {
         return p.shuffle.empty() ? "1" : Steps("", &Problem::shuffle).write(p);
       },
       Constant("1")},
      Count("pool", &Problem::pool, Field::kOptional),
      Count("pool_stride", &Problem::pool_stride, Field::kOptional),
      {"pool_pad", Field::kOptional,
       [](Problem& p, std::string_view text) {
         std::tie(p.pool_pad_before, p.pool_pad_after) = ParseSides(text);
       },
       [](const Problem& p) { return SidesText(p.pool_pad_before, p.pool_pad_after); },
       Constant("0")},
  };
  for (size_t role = 0; role < kRoleCount; ++role) {
    AddOperandFields(static_cast<Role>(role), fields);
  }
  return fields;
}

}  // namespace

std::vector<std::string> AxesOf(std::string_view text) {
  std::string plain = Lower(text);
  for (size_t at = 0; (at = plain.find(kTimesSign, at)) != std::string::npos;) {
    plain.replace(at, kTimesSign.size(), "x");
  }
  return Split(plain, 'x');
}

bool Field::LacksOperand(const Problem& problem) const {
  return operand && !HasOperand(problem, *operand);
}

const std::vector<Field>& Fields() {
  static const auto* const fields = new std::vector<Field>(MakeFields());
  return *fields;
}

const Field& FindField(std::string_view key) {
  std::vector<std::string_view> keys;
  for (const Field& field : Fields()) {
    if (field.key == key) return field;
    keys.push_back(field.key);
  }
  throw ValueError(Concat("unknown key ", Quote(key), "; the keys are ", Join(keys, ", "),
                          ". A member of a chain also takes x, residual and output"));
}

}  // namespace tvm_cudnn
