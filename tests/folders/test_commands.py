import random
import shutil
import subprocess

import pytest

from greenroom.tools.permissions.commands import Unjudgeable, parse


@pytest.mark.parametrize(
    ("line", "commands"),
    [
        ("git log | head -5 && echo 'a; b' || ls &", ["git log", "head -5", "echo a; b", "ls"]),
        ('git  log \\\n  --format="%h %s" # recent', ["git log --format=%h %s"]),
        ("(cd src; ls)\npwd", ["cd src", "ls", "pwd"]),
        (
            "git diff @{u}..HEAD stash@{0} *.py 2>&1 >/dev/null",
            ["git diff @{u}..HEAD stash@{0} *.py"],
        ),
        ("CI=1 npm test", ["CI=1 npm test"]),
        ("grep -E 'a$|`b`' \"end$\" é", ["grep -E a$|`b` end$ é"]),
        (" && ".join(["ls"] * 2000), ["ls"] * 2000),
    ],
    ids=range(7),
)
def test_every_command_of_a_line_is_found(line, commands):
    assert [str(each) for each in parse(line)] == commands


@pytest.mark.parametrize(
    "line",
    [
        "git log $(ls)",
        'git log "`ls`"',
        "git $VERB",
        "git {push,log}",
        "git {a},push}",
        "git diff <(ls)",
        "git $'push'",
        "g?t log",
        "for f in a; do ls; done",
        "ls() { pwd; }",
        "export A=1",
        "A=1",
        "{ls\n}",
        "cat <<E\nx\nE",
        "git >/dev/null push",
        "git pu\\\nsh",
        "ls\rpwd",
        "ls\n\\pwd",
        "git log 'open",
        "ls " * 201,
        "x" * 20_001,
        "ls|" * 301 + "ls",
    ],
    ids=lambda line: line[:20],
)
def test_what_is_not_certain_before_it_runs_is_not_judged(line):
    with pytest.raises(Unjudgeable):
        parse(line)


@pytest.mark.parametrize(
    ("scope", "inside", "outside"),
    [
        ("git log:*", ["git log", "git 'log' -3"], ["git logs", "git log > x", "A=1 git log"]),
        ("ls *", ["ls", "ls -la"], ["lsof", "./ls"]),
        ("ls*", ["lsof"], ["als"]),
        ("npm run build", ["npm run build"], ["npm run build --watch"]),
        ("git * main", ["git checkout main"], ["git checkout main2"]),
        ('echo "a?" [b]', ["echo 'a?' '[b]'"], ["echo ab b"]),
    ],
)
def test_an_allow_rule_covers_only_what_it_spells(scope, inside, outside):
    assert [line for line in inside + outside if parse(line)[0].is_within(scope)] == inside


def test_a_deny_rule_covers_the_other_ways_to_write_a_command():
    covered = ["git push", "/usr/bin/git push -f", "A=1 git push > log", "git -C .. push"]
    covered += ["timeout 5 git push", "env A=1 nice git push", "sh -c x", "bash", "eval x"]
    others = ["git stash push", "git log --grep push", "echo git push", "bash build.sh"]

    assert [line for line in covered + others if parse(line)[0].may_be("git push:*")] == covered


PIECES = [
    *"abab     ;|&\n\\'\"#(){}=,$!\t",
    "&&",
    " \\\n",
    "2>&1",
    " >f",
    "'a b'",
    '"b a"',
    "-a",
    "1",
]
# No program can be found, so bash only writes down what it was asked to run.
RECORDER = 'command_not_found_handle() { printf -v w "%s\\037" "$@"; printf "%s\\036" "$w" >&9; }\n'


@pytest.mark.slow
def test_bash_runs_no_command_that_the_parser_did_not_find(tmp_path):
    chance, compared = random.Random(20), 0
    while compared < 300:
        line = "".join(chance.choices(PIECES, k=chance.randint(2, 12)))
        try:
            found = {each.words for each in parse(line)}
        except Unjudgeable:
            continue
        script = f"exec 9>&1 >/dev/null\n{RECORDER}PATH=/nowhere\n{line}"
        command = [shutil.which("bash"), "--norc", "-c", script]
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env={},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        ran = {tuple(each.split("\x1f")[:-1]) for each in done.stdout.decode().split("\x1e")[:-1]}
        assert ran <= found, line
        compared += bool(ran)
