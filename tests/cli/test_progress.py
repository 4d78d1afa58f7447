import pytest

from berth.cli.progress import Progress


@pytest.mark.parametrize(
    ("is_terminal", "total", "expected"),
    [
        (True, 4, "[#####...............] Pods loaded: 1 of 4"),
        (True, 0, "Pods loaded: 1"),
        (False, 4, "Pods loaded: 1 of 4"),
    ],
)
def test_long_work_shows_how_far_it_is(is_terminal, total, expected, capsys, monkeypatch):
    monkeypatch.setattr("berth.cli.progress._QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    with Progress() as progress:
        progress.begin("Pods loaded", total)
        progress.tick()
    printed = capsys.readouterr()
    assert (printed.out, printed.err.strip()) == ("", expected)
