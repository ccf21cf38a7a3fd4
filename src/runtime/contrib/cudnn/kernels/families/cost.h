#ifndef TVM_CUDNN_KERNELS_FAMILIES_COST_H_
#define TVM_CUDNN_KERNELS_FAMILIES_COST_H_

#include "kernels/families/family.h"

namespace tvm_cudnn {

/// What one tile of a persistent tensor-core kernel does.
struct TileWork {
  int64_t warpgroups, bands, filters;  // Each warpgroup has `bands` times 64 pixels.
  int64_t steps;                       // Of 32 bytes of terms.
  int64_t loaded_bytes;
  int64_t kept_bytes;  // Of weights that a block loads once.
  int64_t vector = 8;  // Outputs in a store.
  bool wgmma = true;
  int64_t gathered = 0;  // Loads and stores by threads, and how many threads share them.
  int64_t gatherers = 1;
  bool turned = false;  // Whether the sums go through shared memory.
  int64_t prologue_slots = 0;
};

/// To move each operand once.
double MemoryUs(const Problem& problem);

/// For each output.
double EpilogueInstructions(const Problem& problem);

/// A rough time for the launch, in microseconds, which serves to rank variants. The rates are
/// fitted to an H100.
double EstimateUs(const Problem& problem, const Gpu& gpu, const Launch& launch,
                  const TileWork& tile);

/// The same for a library's kernel that suits the problem well.
double LibraryUs(const Problem& problem);

/// The same for a composite problem, with a launch for each member and for statistics.
double UnfusedUs(const Problem& problem);

/// The most that a thread can have. Each quarter of a multiprocessor has its own.
inline int64_t RegistersFor(int64_t threads, int64_t resident) {
  return 512 / CeilDiv(threads * resident, 128) / 8 * 8;
}

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_KERNELS_FAMILIES_COST_H_
