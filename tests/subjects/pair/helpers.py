"""What the tests of pairs share."""


def script_fails(cli, finding):
    script = cli("show", finding["id"], "--script").stdout
    assert "import difffuzz" not in script and "from difffuzz" not in script
    done = cli.python(script)
    return done.returncode < 0 or "AssertionError" in done.stderr


def compared(cli, folder, source, *flags, cases):
    (folder / "pair.py").write_text(source)
    return cli.report("compare", "pair.py", "--seed", 1, "--jobs", 1, "--max-cases", cases, *flags)
