from datetime import date

import pytest

from gridcast_datasets.demo import simulate_office


@pytest.fixture(scope="session")
def office():
    """Ten simulated weeks."""
    return simulate_office(date(2024, 3, 4), date(2024, 5, 12))[["load_kw", "temp_c"]]
