import pytest

from greenroom.cli import main

STORE = "postgresql://nobody@127.0.0.1:1/none"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--shards", "2"], "pass --ray"),
        (["--ray", "127.0.0.1:1"], "--store postgresql"),
        (["--ray", "127.0.0.1:1", "--store", STORE, "--model", "local:"], "needs an endpoint"),
    ],
)
def test_serve_refuses_what_cannot_work_on_a_cluster(
    arguments, cause, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GREENROOM_STORE", raising=False)
    monkeypatch.setattr("greenroom.cli.serving.configure_logging", lambda **_: None)
    with pytest.raises(SystemExit) as ended:
        main(["serve", *arguments])
    assert ended.value.code == 2
    assert cause in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []
