import os
import subprocess
import sys

from gridcast.executor import open_executor


def test_work_runs_in_other_processes_and_a_failure_stops_only_itself():
    with open_executor(workers=2) as executor:
        failing = executor.submit(lambda: 1 / 0)
        process = executor.submit(os.getpid)
        assert isinstance(failing.exception(), ZeroDivisionError)
        assert process.result() != os.getpid()


def test_a_worker_that_is_stopped_while_it_plans_leaks_no_semaphore():
    program = (
        "from gridcast.executor import open_executor\n"
        "try:\n"
        "    with open_executor(1) as pool:\n"
        "        pool.submit(exec, 'import pyomo.environ').result()\n"
        "        raise KeyboardInterrupt\n"
        "except KeyboardInterrupt:\n"
        "    pass"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stderr == b""
