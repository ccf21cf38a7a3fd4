#include "kernels/families/tiled_view.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "problem/dtype.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kMostMergedChannels = 32;
constexpr int64_t kMostFoldedTerms = 64;
constexpr int64_t kDepthwisePhases = 8;
constexpr int64_t kFewestBandedTaps = 7;

Problem InOneRowIfPointwise(Problem p) {
  if (Product(p.filter) > 1 || Product(p.stride) > 1 || p.OutputSize() != p.size || IsResampled(p))
    return p;
  p = WithoutStrides(p);
  p.size = {1, 1, Product(p.size)};
  if (p.layout == Layout::kChannelsLast && LargestOperand(p) < int64_t{1} << 29 &&
      p.statistics == Statistics::kNone) {
    p.size[2] *= std::exchange(p.n, 1);
  }
  return p;
}

// Narrow groups share a product, whose filter is zero between them.
int64_t MergedGroups(const Problem& p) {
  int64_t merged = std::max<int64_t>(kMostMergedChannels / (std::max(p.c, p.k) / p.groups), 1);
  while (p.groups % merged != 0) --merged;
  return merged;
}

// How many neighbouring outputs of a row share a place, as further columns of the product.
int64_t MergedPhases(const Problem& p, Extents extents) {
  const bool channels_last = p.layout == Layout::kChannelsLast;
  const bool fixed = extents == Extents::kFixed;
  if (p.pass == Pass::kBackwardFilter) return 1;
  if (p.IsDepthwise()) return kDepthwisePhases;
  if (p.pass == Pass::kForward) {
    // However few its columns, a product reads as much of x.
    const bool narrow = p.groups == 1 && p.c >= 16 && p.k <= (channels_last ? 32 : 8);
    const int64_t octets = CeilDiv(p.OutputSize()[2], 8);
    const bool fills_bands = !fixed || octets % 2 == 0 || octets > 8;
    return narrow && fills_bands && p.filter[2] > 1 && p.stride[2] * p.dilation[2] == 1 ? 2 : 1;
  }
  // Such a tile writes whole lines. Unless the padding is a multiple of the stride it needs one
  // more place, which a short row cannot afford.
  const bool merges = p.pad_before[2] % p.stride[2] == 0 || !channels_last || p.c / p.groups < 32 ||
                      (fixed && p.size[2] >= 256 * p.stride[2]);
  return merges ? p.stride[2] : 1;
}

// A large depthwise filter is a product for each channel, with a banded matrix for each of its
// rows.
bool IsBanded(const Problem& p) {
  return p.pass == Pass::kForward && p.layout == Layout::kChannelsFirst && p.c == p.k &&
         p.OutputSize()[2] > 4 * kDepthwisePhases &&
         std::min(p.filter[1], p.filter[2]) >= kFewestBandedTaps &&
         p.stride[2] * p.dilation[2] == 1 && p.filter[2] + kDepthwisePhases - 1 <= kMostFoldedTerms;
}

TiledView::Walk WalkOf(const Problem& p, size_t axis, int64_t merged, int64_t shift) {
  const int64_t x = p.size[axis];
  const int64_t y = p.OutputSize()[axis];
  const int64_t stride = p.stride[axis];
  const int64_t dilation = p.dilation[axis];
  if (p.pass != Pass::kBackwardData) {
    const int64_t taps = p.filter[axis] + (merged - 1) * stride;
    return {x,
            y,
            CeilDiv(y, merged),
            taps,
            stride * merged,
            dilation,
            1,
            taps == 1 ? stride : std::gcd(stride, dilation)};
  }
  return {y,
          x,
          CeilDiv(x + shift, stride),
          CeilDiv(p.filter[axis], stride),
          1,
          dilation,
          stride / merged,
          1};
}

}  // namespace

std::optional<TiledView> TiledView::Of(const Problem& problem, Extents extents) {
  TiledView view{InOneRowIfPointwise(problem), extents};
  const Problem& p = view.problem;
  if (p.per_sample && p.n != problem.n) view.sample_pixels = Product(problem.size);
  const bool backward = p.pass == Pass::kBackwardData;
  const bool channels_last = p.layout == Layout::kChannelsLast;
  if (p.IsDepthwise() && !IsBanded(p)) return std::nullopt;
  const int64_t merged_phases = MergedPhases(p, extents);
  const int64_t shift = backward ? p.pad_before[2] % merged_phases : 0;
  for (size_t axis = 0; axis < 3; ++axis) {
    if (backward && std::min({p.stride[axis], p.dilation[axis], p.filter[axis]}) > 1) {
      return std::nullopt;
    }
    view.walks.at(axis) = axis == 2 ? WalkOf(p, axis, merged_phases, shift) : WalkOf(p, axis, 1, 0);
  }
  Walk& across = view.walks[2];
  view.sets = p.IsDepthwise() ? p.groups : p.groups / MergedGroups(p);
  view.set_outputs = (backward ? p.c : p.k) / view.sets;
  view.columns = view.set_outputs * merged_phases;

  // A few channels would leave most of a slot empty, so the taps of a row join them.
  const int64_t slot = kFullAlignment / SizeOf(p.dtype);
  const int64_t inputs = (backward ? p.k : p.c) / view.sets;
  view.folded = inputs < slot && across.taps > 1 && inputs * across.taps <= kMostFoldedTerms;
  const int64_t folded_taps = view.folded ? std::exchange(across.taps, 1) : 1;
  if (view.folded) across.step = across.stride;
  view.planes = 2 * CeilDiv(inputs * folded_taps, 2 * slot);

  const int64_t piece = channels_last ? std::gcd(inputs, slot) : 1;
  view.whole_slots = piece == slot;
  view.paired = extents == Extents::kFixed && !channels_last && slot == 8 && !view.folded &&
                across.inputs % 2 == 0 && across.step == 1 && across.phases == 1;
  const int64_t origin = backward
                             ? p.pad_before[2] / p.stride[2] + (across.taps - 1) * p.dilation[2]
                             : p.pad_before[2];
  view.lead = view.paired && origin % 2 != 0;
  const int64_t filter_piece = channels_last && !backward ? std::gcd(p.c / p.groups, slot) : 1;
  view.whole_filter_slots = filter_piece == slot;
  view.turned = !channels_last && merged_phases * across.phases == 1;
  view.constants = {{"kBackward", backward},
                    {"kMergedGroups", p.groups / view.sets},
                    {"kMergedPhases", merged_phases},
                    {"kShift", shift},
                    {"kFoldedTaps", folded_taps},
                    {"kRowStep", view.walks[1].step},
                    {"kColumnStep", across.step},
                    {"kPaired", view.paired},
                    {"kLead", view.lead},
                    {"kPieceTerms", piece},
                    {"kFilterPieceTerms", filter_piece}};
  return view;
}

}  // namespace tvm_cudnn
