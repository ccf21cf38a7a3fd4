#ifndef TVM_CUDNN_PLAN_REPORT_JSON_H_
#define TVM_CUDNN_PLAN_REPORT_JSON_H_

#include "support/json.h"
#include "tvm_cudnn/report.h"

namespace tvm_cudnn {

/// The reason of a candidate that the budget skipped. Stored entries are read by it.
inline constexpr const char* kBudgetRanOut = "tuning_budget_ms ran out";

json::Object ToJson(const Environment& environment);

/// The part of a report that outlives the process: the problem, the environment and the search.
json::Object DecisionToJson(const Report& report);

/// Throws ValueError or TypeError.
Report ReportFromJson(const json::Value& object);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PLAN_REPORT_JSON_H_
