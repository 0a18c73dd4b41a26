from functools import partial

import pytest
import torch

from gridcast.forecast.settings import ModelSettings
from gridcast.forecast.training.descent import Descent

PEERS = {
    "adamw": partial(torch.optim.AdamW, weight_decay=0.5),
    "adam": partial(torch.optim.Adam, weight_decay=0.001),
    "adamax": partial(torch.optim.Adamax, weight_decay=0.001),
    "sgd": partial(torch.optim.SGD, weight_decay=0.001, momentum=0.9),
}


@pytest.mark.parametrize("method", PEERS)
def test_steps_are_those_of_pytorchs_own_class(method):
    ours, theirs = (torch.linspace(-1, 2, 6, requires_grad=True) for _ in range(2))
    unused = torch.ones(2, requires_grad=True)
    descent = Descent([ours, unused], ModelSettings(optimizer=method, weight_decay=0.5))
    peer = PEERS[method]([theirs], 0.1)
    for _ in range(20):
        peer.zero_grad()
        for weights in (ours, theirs):
            (weights - 1).pow(4).sum().backward()
        torch.nn.utils.clip_grad_norm_([theirs], 1.0)
        descent.step(0.1)
        peer.step()
    torch.testing.assert_close(ours, theirs)
    assert unused.tolist() == [1, 1]
