import subprocess
import sys

import pytest

from flowodds.errors import InputError
from flowodds.storage.journal import Journal

# The first release takes this lock.
HOLDER = """
import fcntl, sys
file = open(sys.argv[1], "a+b")
fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
print(flush=True)
sys.stdin.read()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="journals are not locked there")
def test_releases_exclude_each_other_and_leave_no_lock_file(tmp_path):
    path = tmp_path / "journal.jsonl"
    command = [sys.executable, "-c", HOLDER, str(path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="another process"):
            Journal(path)
    with Journal(path):
        assert b"BlockingIOError" in subprocess.run(command, input=b"", capture_output=True).stderr
        assert list(tmp_path.iterdir()) == [path]
