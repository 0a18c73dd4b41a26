import os

from gridcast.executor import open_executor


def test_work_runs_in_other_processes_and_a_failure_stops_only_itself():
    with open_executor(workers=2) as executor:
        failing = executor.submit(lambda: 1 / 0)
        process = executor.submit(os.getpid)
        assert isinstance(failing.exception(), ZeroDivisionError)
        assert process.result() != os.getpid()
