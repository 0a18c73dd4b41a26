from functools import partial

import pytest
import torch

from gridcast.forecast.training.descent import Descent

PEERS = {
    "adamw": torch.optim.AdamW,
    "adam": torch.optim.Adam,
    "adamax": torch.optim.Adamax,
    "sgd": partial(torch.optim.SGD, momentum=0.9),
}


@pytest.mark.parametrize("method", PEERS)
def test_steps_are_those_of_pytorchs_own_class(method):
    ours, theirs = (torch.linspace(-1, 2, 6, requires_grad=True) for _ in range(2))
    unused = torch.ones(2, requires_grad=True)
    descent = Descent([ours, unused], method, 0.5)
    peer = PEERS[method]([theirs], 0.01, weight_decay=0.5)
    for _ in range(20):
        peer.zero_grad()
        for weights in (ours, theirs):
            (weights - 1).pow(4).sum().backward()
        descent.step(0.01)
        peer.step()
    torch.testing.assert_close(ours, theirs)
    assert unused.tolist() == [1, 1]
