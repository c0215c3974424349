import os
import time

import pytest
from integration import wait_until

from headland.flows.watchdog import checks
from headland.flows.watchdog.checks import BackupCheck


@pytest.fixture(autouse=True)
def immediate_retries(monkeypatch):
    monkeypatch.setattr(checks, "BACKUP_RETRY_S", 0)


def test_a_backup_is_made_once_a_day_and_old_ones_are_deleted(stack, tmp_path):
    old_paths = [tmp_path / f"headland-2020010{day}T000000Z.tar.zst" for day in (1, 2)]
    for path in old_paths:
        path.touch()
    check = BackupCheck(stack.home, tmp_path, keep_count=2)
    assert check.find_problems() == {} and not check.is_running

    for path in old_paths:
        os.utime(path, (time.time() - 25 * 3600,) * 2)
    assert check.find_problems() == {} and check.is_running
    wait_until(lambda: check.find_problems() == {} and not check.is_running, "the backup")
    assert check.find_problems() == {} and not check.is_running
    kept, new = sorted(tmp_path.iterdir())
    assert kept == old_paths[1] and new.stat().st_size > 0


def test_a_failed_backup_is_a_problem_until_one_succeeds(stack, tmp_path):
    check = BackupCheck(stack.home, directory := tmp_path / "unmounted", keep_count=1)
    assert "is not a directory" in check.find_problems()["Backup failed"] and not directory.exists()
    directory.mkdir()
    wait_until(lambda: not check.find_problems(), "the retry")
    assert len(list(directory.glob("*.tar.zst"))) == 1

    check = BackupCheck(tmp_path / "no-stack", tmp_path, keep_count=1)
    assert "no-stack" in wait_until(check.find_problems, "the failure")["Backup failed"]
