#include "deciding.h"

namespace tvm_cudnn {
namespace {

class Denial : public Deciding {
 protected:
  // Whether a rule with these conditions denies the plan with this id.
  bool Denies(const std::string& conditions, const std::string& id = "graph:5:k2=1,k14=3") {
    const Denylist list(ParseDenyRules(R"({"reason": "bad", )" + conditions + "}", "rules"));
    const Candidate candidate = ScriptedCandidate(PlanId::Parse(id), request_.problem, traits_);
    return list.Reason(request_.problem, candidate, environment) == "bad";
  }

  // The rule holds with and without tensor ops, and for nothing that differs in one respect.
  void ExpectBuiltIn(const std::string& line, const Version& cudnn, const Version& cublas,
                     const std::string& algorithm) {
    environment = {"V100", 80, {7, 0, 0}, {}, cudnn, cublas};
    request_.problem = Problem::Parse(line);
    const auto denied = [&](const Environment& where, const PlanId& id, bool tensor_ops = false) {
      const Candidate candidate =
          ScriptedCandidate(id, request_.problem, {/*closed_source=*/true, tensor_ops});
      return Denylist().Reason(request_.problem, candidate, where).has_value();
    };
    const PlanId id{"classic", algorithm, {{"tensor_ops", 0}}};
    EXPECT_TRUE(denied(environment, id));
    EXPECT_TRUE(denied(environment, {"classic", algorithm, {{"tensor_ops", 1}}}, true));
    EXPECT_FALSE(denied(environment, {"classic", "1"}));
    EXPECT_FALSE(denied(environment, {"graph", algorithm}));
    for (const auto version :
         {&Environment::compute_capability, &Environment::cudnn, &Environment::cublas}) {
      Environment other = environment;
      ++(other.*version)[1];
      EXPECT_FALSE(denied(other, id));
    }
    Pose("n=5");
    EXPECT_FALSE(denied(environment, id));
  }

  Traits traits_;
};

TEST_F(Denial, ARuleOnAnOperandMatchesOnlyProblemsThatHaveIt) {
  EXPECT_FALSE(Denies(R"("problem": "bias_dtype=float32")"));
  Pose("epilogue=bias");
  EXPECT_TRUE(Denies(R"("problem": "bias_dtype=float32")"));
  EXPECT_FALSE(Denies(R"("problem": "bias_dtype=float16")"));
}

TEST_F(Denial, ABuiltInRuleHoldsForBothOrdersOfTheAdditions) {
  Add("graph:26", 10);
  Add("graph:1", 20);
  for (const std::string additions : {"bias+residual", "residual+bias"}) {
    Pose("epilogue=" + additions + "+relu");
    EXPECT_THAT(Fate(Choose(), "graph:26"), HasSubstr("denied: inexact"));
  }
}

TEST_F(Denial, ARuleMayAskForUnevenPadding) {
  Pose("pad=1");
  EXPECT_FALSE(Denies(R"("uneven_padding": true)"));
  EXPECT_TRUE(Denies(R"("uneven_padding": false)"));
  Pose("pad=1x0:1");
  EXPECT_TRUE(Denies(R"("uneven_padding": true)"));
}

TEST_F(Denial, MatchesProblemFieldsByValue) {
  EXPECT_TRUE(Denies(R"("problem": "c=4 filter=3 pad=0:0 layout=nchw")"));
  EXPECT_TRUE(Denies(R"("problem": "size=6x6 epilogue=none pass=forward")"));
  EXPECT_FALSE(Denies(R"("problem": "c=4 filter=3x5")"));
  EXPECT_FALSE(Denies(R"("problem": "size=6x6x6")"));
  EXPECT_FALSE(Denies(R"("problem": "dtype=float16")"));
}

TEST_F(Denial, MatchesVersionsByPrefixOrInclusiveRange) {
  EXPECT_TRUE(Denies(R"("compute_capability": "9.0", "cudnn": 9, "cublas": 130100)"));
  EXPECT_TRUE(Denies(R"("cudnn": {"min": "9.19.0", "max": "9.19"})"));
  EXPECT_TRUE(Denies(R"("cudnn": {"min": 8907}, "cublas": {"max": "13"})"));
  EXPECT_FALSE(Denies(R"("cudnn": "9.1")"));
  EXPECT_FALSE(Denies(R"("cudnn": {"min": "9.19.1"})"));
  EXPECT_FALSE(Denies(R"("cublas": {"max": "13.0"})"));
  EXPECT_FALSE(Denies(R"("compute_capability": {"max": "8.9"})"));
}

TEST_F(Denial, MatchesBackendEngineKnobsAndPlan) {
  EXPECT_TRUE(Denies(R"("backend": "graph", "engine": 5, "knobs": {"k14": 3})"));
  EXPECT_TRUE(Denies(R"("plan": "graph:5:k14=3,k2=1")"));
  EXPECT_TRUE(Denies(R"("engine": 5)", "unfuse/graph:5"));
  EXPECT_TRUE(Denies(R"("algorithm": 5)", "classic:5"));
  EXPECT_FALSE(Denies(R"("algorithm": 5)"));
  EXPECT_FALSE(Denies(R"("backend": "classic")"));
  EXPECT_FALSE(Denies(R"("engine": 55)"));
  EXPECT_FALSE(Denies(R"("knobs": {"k14": 4})"));
  EXPECT_FALSE(Denies(R"("knobs": {"k2": 1, "k3": 0})"));
  EXPECT_FALSE(Denies(R"("plan": "graph:5")"));
}

TEST_F(Denial, MatchesTheTensorOpFlag) {
  for (const bool tensor_ops : {false, true}) {
    traits_.tensor_ops = tensor_ops;
    EXPECT_EQ(Denies(R"("tensor_ops": true)"), tensor_ops);
    EXPECT_EQ(Denies(R"("tensor_ops": false)"), !tensor_ops);
  }
}

TEST_F(Denial, KnowsTheWinogradFaultOfCudnn7_6_4) {
  ExpectBuiltIn("n=4 c=32 k=32 size=32x32 filter=5x5 pad=2", {7, 6, 4}, {10, 2, 1}, "7");
}

TEST_F(Denial, KnowsTheBackwardFilterFaultOfCudnn8_2_1) {
  ExpectBuiltIn(
      "n=2048 c=256 k=256 size=7x7 filter=3x3 pad=1 layout=NHWC dtype=float16 pass=backward_filter",
      {8, 2, 1}, {11, 4, 2}, "0");
}

TEST_F(Denial, ADeniedWinnerNeverRunsNotEvenInItsBackendsOwnSearch) {
  Engine& denied = Add("classic:2", 10);
  Add("classic:3", 20);
  on_list = [](const std::string&, const Query& query) { EXPECT_FALSE(query.may_time); };
  SettingValues settings = Denying(R"([{"reason": "it hangs", "algorithm": 2}])");
  settings["backends"] = "classic";
  const Report report = Choose(settings);
  EXPECT_EQ(report.chosen()->id, "classic:3");
  EXPECT_EQ(Fate(report, "classic:2"), "denied: it hangs");
  EXPECT_EQ(denied.builds, 0);
}

TEST_F(Denial, ARuleThatOnlyARewriteCouldMatchStopsTheBackendsOwnSearchToo) {
  Add("classic:2", 10);
  on_list = [](const std::string&, const Query& query) { EXPECT_FALSE(query.may_time); };
  SettingValues settings =
      Denying(R"({"reason": "bad", "problem": "layout=NHWC", "algorithm": 2})");
  settings["backends"] = "classic";
  EXPECT_EQ(Winner(settings), "classic:2");
}

TEST_F(Denial, ARuleOnTheBareConvolutionAlsoDeniesItUnderUnfuse) {
  Pose("epilogue=bias");
  Add("graph:1", 10).fuses = false;
  Add("graph:2", 20).fuses = false;
  EXPECT_EQ(Winner(Denying(R"({"reason": "bad", "problem": "epilogue=none", "engine": 1})")),
            "unfuse/graph:2");
}

TEST_F(Denial, AStoredWinnerGivesWayToItsRunnerUpWithoutTiming) {
  Add("graph:1", 30);
  Add("graph:2", 10);
  Add("graph:3", 20);
  Choose();
  timings = 0;
  const Report report = Choose(Denying(R"({"reason": "it hangs", "plan": "graph:2"})"));
  EXPECT_EQ(report.chosen()->id, "graph:3");
  EXPECT_TRUE(report.chosen()->verified);
  EXPECT_THAT(report.ToString(), HasSubstr("graph:2  (it hangs)"));
  EXPECT_EQ(timings, 0);
  EXPECT_EQ(Winner(), "graph:2");
}

TEST_F(Denial, LiftingARuleLetsThePlanCompeteAgain) {
  Add("graph:1", 10);
  Add("graph:2", 20);
  const SettingValues denying = Denying(R"({"reason": "fehlerhaft für ✓", "engine": 1})");
  EXPECT_EQ(Winner(denying), "graph:2");
  const Report stored = Choose(denying);
  EXPECT_EQ(stored.source, Source::kStored);
  EXPECT_EQ(Fate(stored, "graph:1"), "denied: fehlerhaft für ✓");
  EXPECT_EQ(Winner(), "graph:1");
}

TEST_F(Denial, AMalformedFileIsAnErrorThatSaysWhere) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"[\n{\"reason\": }]", "line 2"},
      {"", "not JSON"},
      {"[{\"engine\": 1,\n\"engine\": 2}]", "line 2: 'engine' is given twice"},
      {R"({"format": "1", "rules": []})", "format: expected a whole number"},
      {std::string(10000, '['), "nested"},
      {R"({"format": 2, "rules": []})", "format 2"},
      {R"({"rules": [], "rule": []})", "'rule' is not one of"},
      {R"([{"reason": "a", "engine": 1}, 7])", "rule 2: expected an object"},
      {R"([{"engine": 1}])", "rule 1: it needs a \"reason\""},
      {R"([{"reason": "a"}])", "rule 1: it has no condition"},
      {R"([{"reason": "a", "problem": " "}])", "rule 1: problem: it is empty"},
      {R"([{"reason": "a", "knobs": {}}])", "rule 1: knobs: it is empty"},
      {R"([{"reason": "a", "engin": 1}])", "rule 1: 'engin' is not one of"},
      {R"([{"reason": "a", "backend": "grpah"}])", "rule 1: backend: 'grpah'"},
      {R"([{"reason": "a", "problem": "chans=3"}])", "rule 1: problem: unknown key 'chans'"},
      {R"([{"reason": "a", "algorithm": "winograd"}])", "rule 1: algorithm: 'winograd'"},
      {R"([{"reason": "a", "engine": 1, "algorithm": 2}])", "either engine or algorithm"},
      {R"([{"reason": "a", "cudnn": 9.10}])", "rule 1: cudnn: write the version in quotes"},
      {R"([{"reason": "a", "cudnn": {"min": 9, "max": 8}}])", "min is above max"},
      {R"([{"reason": "a", "compute_capability": 90}])", "compute_capability: '90' is not"},
      {R"([{"reason": "a", "tensor_ops": "yes"}])", "tensor_ops: expected true or false"},
  };
  for (const auto& item : cases) {
    EXPECT_THAT(MessageOf<ValueError>([&] { PolicyOf(Denying(item.first)); }),
                AllOf(HasSubstr("denylist.json: "), HasSubstr(item.second)));
  }
  EXPECT_ERROR(ValueError, PolicyOf({{"denylist", folder_ / "absent.json"}}), "absent.json");
}

TEST_F(Denial, EachErratumIsAsNarrowAsItsEvidence) {
  struct Case {
    const char* keys;
    const char* engine;
    Version cudnn;
    bool denied;
    Version capability = {9, 0, 0};
    bool deterministic = false;
  };
  const char* const uneven = "pad=0:2 pass=backward_data";
  const char* const large = "n=4194304";
  for (const Case& test : std::vector<Case>{{uneven, "50", {9, 19, 0}, true},
                                            {uneven, "50", {9, 29, 1}, true},
                                            {uneven, "50", {9, 18, 0}, false},
                                            {"pass=backward_data", "50", {9, 19, 0}, false},
                                            {"pass=backward_filter", "17", {9, 29, 0}, true},
                                            {"pass=backward_filter", "17", {10, 0, 0}, false},
                                            {"pass=backward_data", "23", {9, 19, 0}, true},
                                            {large, "23", {9, 14, 3}, true},
                                            {large, "23", {9, 15, 0}, false},
                                            {"n=2", "23", {9, 14, 3}, false},
                                            {"n=2", "58", {9, 23, 0}, true, {12, 0, 0}},
                                            {"n=2", "58", {9, 22, 0}, false, {12, 0, 0}},
                                            {"n=2", "58", {9, 23, 0}, false},
                                            {"n=2", "5", {9, 23, 2}, true, {9, 0, 0}, true},
                                            {"n=2", "5", {9, 24, 0}, false, {9, 0, 0}, true},
                                            {"n=2", "5", {9, 23, 2}, false}}) {
    Pose("n=2 pad=0 pass=forward");
    Pose(test.keys);
    environment.cudnn = test.cudnn;
    environment.compute_capability = test.capability;
    const Candidate candidate = ScriptedCandidate({"graph", test.engine}, request_.problem, {});
    EXPECT_EQ(
        Denylist().Reason(request_.problem, candidate, environment, test.deterministic).has_value(),
        test.denied)
        << test.keys << ", engine " << test.engine << ", cuDNN 9." << test.cudnn[1];
  }
}

TEST_F(Denial, ARuleThatCanNeverMatchIsAWarningAndTheOthersStillApply) {
  Add("graph:1", 10);
  Add("graph:2", 20);
  for (const std::string idle : {R"("backend": "graph", "engine": "abc")", R"("algorithm": 9)",
                                 R"("plan": "unfuze/graph:1")", R"("problem": "c=6 groups=4")"}) {
    const auto settings =
        Denying(R"([{"reason": "a", "engine": 1}, {"reason": "b", )" + idle + "}]");
    EXPECT_THAT(StandardErrorOf([&] { EXPECT_EQ(FreshWinner(settings), "graph:2"); }),
                HasSubstr("rule 2 can never match"))
        << idle;
  }
}

}  // namespace
}  // namespace tvm_cudnn
