"""What needs the operator. An alarm lasts for as long as its cause does."""

from collections.abc import Callable

from gridcast.service.clock import Clock, utc
from gridcast.service.messages import Alarm


class Alarms:
    def __init__(self, clock: Clock, record: Callable[[str, str], None]) -> None:
        self.clock, self.record = clock, record
        self.raised: dict[str, Alarm] = {}
        self._since: dict[str, float] = {}

    def set(self, key: str, text: str | None, after_s: float = 0) -> None:
        """Raise an alarm once its cause has lasted `after_s`, or clear it with None."""
        if text is None:
            self._since.pop(key, None)
            if alarm := self.raised.pop(key, None):
                self.record("cleared", alarm.text)
        elif (now := self.clock.now()) >= self._since.setdefault(key, now) + after_s:
            if key not in self.raised:
                self.record("alarm", text)
            self.raised[key] = Alarm(key=key, text=text, since=utc(self._since[key]))
