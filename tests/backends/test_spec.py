from difffuzz.backends.spec import parse


def test_only_files_under_the_working_directory_are_written_as_relative_paths(tmp_path, monkeypatch):
    for name in ("project/kernels/mine.py", "project/problem.py", "project2/other.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path / "project")
    for typed in ("kernels/mine.py:fast", "kernels/mine.py:problem=problem.py", f"{tmp_path}/project2/other.py"):
        assert str(parse(typed).relative()) == typed
