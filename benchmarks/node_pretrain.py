"""Train the weights that a node's default network starts from, and write them into the package.

    GRIDCAST_DATA=FOLDER python -m benchmarks.node_pretrain

It uses only sources whose licences allow shipped weights, and no development or held-out building.
"""

import torch
from safetensors.torch import save_file

from benchmarks.node_buildings import building, catalogue
from gridcast.node.network import PRETRAINED_FILE, CompactNetwork
from gridcast.node.settings import NodeSettings
from gridcast.node.training import adam, training_examples
from gridcast.node.windows import split_windows

WINDOWS_OF_EACH = {
    "cambridge": 2000,
    "citylearn2022": 3000,
    "citylearn2022_pv": 2000,
    "german": 5000,
    "german_15min": 12000,
    "monash": 6000,
    "simbench": 2000,
    "simbench_15min": 3000,
}
"""How many windows each building of a file gives. Files with few buildings give more."""
MOST_READINGS = 35_040
STEPS, BATCH, LEARNING_RATE = 11_000, 256, 0.01
CREDIT = (
    "Trained on the Cambridge Estates Building Energy Archive (MIT), SimBench (ODbL 1.0), "
    "CityLearn 2022 (MIT), HiSim's PIEG-Strom profiles (CC BY 4.0) and Monash campus data (CC BY)."
)


def examples():
    pool = []
    for file, count in WINDOWS_OF_EACH.items():
        source = file.partition("_")[0]
        for row in catalogue().query(f"source == '{source}' and role == 'other'").itertuples():
            readings = building(file, row.building, row.timezone).iloc[-MOST_READINGS:]
            if readings.notna().mean() < 0.75:
                continue
            own = training_examples(split_windows(readings, NodeSettings()).training)
            drawn = torch.randperm(len(own[0]))[:count]
            pool.append([tensor[drawn] for tensor in own])
    return [torch.cat(tensors) for tensors in zip(*pool, strict=True)]


def pretrain(pool, steps=STEPS):
    network = CompactNetwork(NodeSettings().shape)
    descend = adam(network, LEARNING_RATE, steps)
    for _ in range(steps):
        rows = torch.randint(len(pool[0]), (BATCH,))
        descend(*(tensor[rows] for tensor in pool))
    return network


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    save_file(pretrain(examples()).state_dict(), PRETRAINED_FILE, {"credit": CREDIT})
