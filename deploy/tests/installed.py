"""A binary from `cargo install` needs nothing from the checkout or from Cargo's folders."""

from pathlib import Path

from support import BINARY, finds_reduces_and_exports, main, passed, run


def writes_its_manual():
    run(BINARY, "man", "--out", "/tmp/man1")
    assert "duration" in Path("/tmp/man1/shaderfarm-run.1").read_text()
    assert "duration" in run(BINARY, "completions", "zsh")
    passed("writes its man pages and completions")


main(lambda: finds_reduces_and_exports(BINARY), writes_its_manual)
