import models_profile


def test_a_profile_that_missed_its_first_launches_still_sums_one_call():
    call = [
        (0, 5, "fused_add1_kernel"),
        (5, 7, "void gemm_128x64<half>()"),
        (7, 10, "fused_add2_kernel"),
    ]
    launches = [
        (10 * index + start, 10 * index + end, name)
        for index in range(models_profile.CALLS)
        for start, end, name in call
    ]
    lines = [" ".join(line.split()) for line in models_profile.describe(launches[2:])]
    assert lines[1] == "5.0 fused_add1_kernel"
    assert lines[5:7] == ["8.0 2 x fused_add_kernel", "2.0 1 x gemm"]
    assert lines[7].startswith("10.0 in 3 kernels, of 10.0")
