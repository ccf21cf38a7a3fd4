#ifndef TVM_CUDNN_PROBLEM_ANYWHERE_H_
#define TVM_CUDNN_PROBLEM_ANYWHERE_H_

// Marks a function that kernels call too.
#ifdef __CUDACC__
#define TVM_CUDNN_ANYWHERE __host__ __device__
#define TVM_CUDNN_INLINE __forceinline__
#else
#define TVM_CUDNN_ANYWHERE
#define TVM_CUDNN_INLINE inline
#endif

#endif  // TVM_CUDNN_PROBLEM_ANYWHERE_H_
