import pytest

from tests.forecast.helpers import building, split, trained


@pytest.fixture(scope="session")
def office():
    return building(90)


@pytest.fixture(scope="session")
def load_model(office):
    return trained(split(office, "2023-07-24")[0], epochs=6, epoch_batches=20)


@pytest.fixture(scope="session")
def pv_model(office):
    return trained(split(office, "2023-07-24")[0], "pv_kw", epochs=4, epoch_batches=20)
