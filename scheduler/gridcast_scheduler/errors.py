"""The ways in which planning can fail. Whoever must run a site regardless catches `PlanningFailed`."""

from gridcast_core.errors import UserError


class PlanningFailed(UserError):
    """The input was understood, but no plan came of it."""


class ImpossibleDay(PlanningFailed):
    """No plan keeps within the physical limits."""


class PlanningTimedOut(PlanningFailed):
    """The time limit passed before any plan was found."""


class PlanRejected(PlanningFailed):
    """A plan broke a rule. That is a fault in gridcast, not in its input."""

    def __str__(self) -> str:
        return f"The plan failed its check and was not used. {super().__str__()} Please report this fault."
