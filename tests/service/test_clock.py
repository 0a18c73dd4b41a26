import asyncio

import pytest

from gridcast.service.clock import FastClock

pytestmark = pytest.mark.anyio


async def test_a_sleep_that_is_under_way_speeds_up_with_the_clock():
    clock = FastClock(0)
    sleeping = asyncio.create_task(clock.sleep(3600))
    await asyncio.sleep(0)
    clock.set_speed(36_000)
    await asyncio.wait_for(sleeping, 60)
    assert clock.now() >= 3599
