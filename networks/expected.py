"""What PyTorch makes of a model's inputs, in float32 on the CPU."""

import catalog
import torch
import weights

SEEDS = 0, 1


def outputs(name, folder, shape):
    """For each of SEEDS, the list of the network's outputs."""
    torch.set_num_threads(min(4, torch.get_num_threads()))
    network = weights.rebuild(catalog.MODELS[name].network, folder / name / "statistics.npz")
    results = [network(torch.from_numpy(catalog.images(shape, seed))) for seed in SEEDS]
    return [[y.numpy() for y in ([r] if torch.is_tensor(r) else r)] for r in results]
