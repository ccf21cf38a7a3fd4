#ifndef TVM_CUDNN_KERNELS_ATTENTION_ARGUMENTS_CUH_
#define TVM_CUDNN_KERNELS_ATTENTION_ARGUMENTS_CUH_

namespace tvm_cudnn {

/// What the host passes to the attention kernel. Batch axes are innermost first, and strides are
/// in elements.
struct AttentionArguments {
  static constexpr int kBatchAxes = 4;

  struct Operand {
    void* data;
    long long batch_strides[kBatchAxes];
    long long row_stride;
  };

  Operand q, k, v, bias, y;
  long long bias_column_stride;
  unsigned batch[kBatchAxes];
  int queries;
  int keys;
  float scale;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_KERNELS_ATTENTION_ARGUMENTS_CUH_
