from collections.abc import Callable

_Version = tuple[int, int, int]

class Problem:
    n: int
    c: int
    k: int
    groups: int
    size: tuple[int, ...]
    filter: tuple[int, ...]
    output_size: tuple[int, ...]
    dtype: str
    out_dtype: str
    epilogue: str
    members: tuple[Problem, ...]
    @staticmethod
    def parse(text: str) -> Problem: ...

class Chain(Problem):
    @staticmethod
    def parse(text: str) -> Chain: ...

class Layer:
    name: str
    count: int
    problem: Problem

class Environment:
    device: str
    sm_count: int
    compute_capability: _Version
    cuda: _Version
    cudnn: _Version
    cublas: _Version

class Candidate:
    id: str
    outcome: str
    time_us: float | None
    workspace_bytes: int | None
    transform: bool
    verified: bool
    reason: str

class Report:
    problem: Problem
    environment: Environment
    candidates: list[Candidate]
    plans_built: int
    plans_timed: int
    in_store: bool
    finished: bool
    elapsed_ms: float
    source: str
    plan: str | None
    time_us: float | None
    def to_json(self) -> str: ...

class CheckResult:
    report: Report
    compared: int
    relative_error: float
    mismatch: str | None

class SettingInfo:
    name: str
    valid_values: str
    default: str
    help: str

class ScopedSettings:
    def __init__(self, changes: dict[str, str]) -> None: ...
    def close(self) -> None: ...

class StoredFile:
    path: str
    report: Report | None
    settings: str
    error: str
    newer_format: bool

class Timing:
    status: str
    note: str
    plan: str
    time_us: float | None

class Measurement:
    timings: dict[str, Timing]
    host_us: float | None
    direct_host_us: float | None

CALLS_IN_GRAPH: int
REPLAYS: int

def check_comparable(problem: Problem) -> None: ...
def call_operands(problem: Problem) -> list[tuple[int, str, bool, str, tuple[int, ...]]]: ...
def describe_operands(problem: Problem) -> dict[str, tuple[str, int, list[int]]]: ...
def count_sets(problem: Problem, device: str) -> int: ...
def measure(problem: Problem, device: str, peers: list[str]) -> Measurement: ...
def peak_tflops(dtype: str, device: str) -> float: ...
def peak_gbps(device: str) -> float: ...
def parse_workload(text: str, origin: str) -> list[Layer]: ...
def read_workload(path: str) -> list[Layer]: ...
def parse_dtype(text: str) -> str: ...
def epilogue_operands(text: str) -> list[str]: ...
def describe_settings() -> list[SettingInfo]: ...
def current_settings() -> dict[str, str]: ...
def misspelt_variables() -> dict[bytes, str]: ...
def configure(changes: dict[str, str]) -> None: ...
def list_store(folder: str) -> list[StoredFile]: ...
def merge_stores(sources: list[str], target: str) -> int: ...
def export_store(source: str, target: str) -> int: ...
def clear_store(folder: str) -> int: ...
def init(replace: bool) -> None: ...
def add_library_folder(folder: str) -> None: ...
def why_no_cuda() -> str | None: ...
def route_pytorch(device: str, to_plugin: bool) -> None: ...
def release_memory() -> None: ...
def reports() -> list[Report]: ...
def environment(device: str) -> Environment: ...
def explain(problem: Problem, device: str) -> Report: ...
def tune(problem: Problem, device: str) -> Report: ...
def choose_plans(problems: list[Problem], device: str, may_borrow: bool) -> None: ...
def side_by_side(count: int, task: Callable[[int], None], show: Callable[[int], None]) -> None: ...
def check(problem: Problem, device: str, seed: int) -> CheckResult: ...
def read_manifest(folder: bytes) -> str: ...
def settings_for(folder: bytes) -> dict[str, str]: ...
def time_call(device: str, call: Callable[[int], None], repeats: int) -> list[float]: ...
