"""One rank of a DistributedDataParallel step, for torchrun. Arguments: a device and a folder."""

import json
import sys
from pathlib import Path

import torch
from test_torch_switch import network, routed

import tvm_cudnn

device, folder = sys.argv[1], Path(sys.argv[2])
torch.distributed.init_process_group("gloo")  # NCCL refuses two ranks on one GPU.
rank = torch.distributed.get_rank()
model = torch.nn.parallel.DistributedDataParallel(network().to(device))
with routed(device):
    model(torch.load(folder / "x.pt")[rank].to(device)).square().sum().backward()
torch.save([weight.grad for weight in model.parameters()], folder / f"{rank}.pt")
reports = [json.loads(report.to_json()) for report in tvm_cudnn.reports()]
(folder / f"{rank}.json").write_text(json.dumps(reports))
torch.distributed.destroy_process_group()
