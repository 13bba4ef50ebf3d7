"""What the command line relies on in Typer, to be run at both ends of its range of versions."""

import pytest

from rocpr_cli.cli.arguments import parse
from rocpr_cli.support.errors import UsageError


def test_files_and_options_mix_and_a_value_may_start_with_a_hyphen():
    parsed = parse(["a.csv", "--at", "-inf", "-", "-qs", "-gcs", "--", "--b.csv"])
    assert parsed.files == ["a.csv", "-", "--b.csv"]
    assert parsed.options == {"at": ["-inf"], "quiet": True, "score": ["-gcs"]}


def test_the_last_value_wins_if_it_changes_no_number():
    assert parse(["--digits", "2", "--digits", "5"]).options == {"digits": "5"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--lable=y", "no such option: --lable. Did you mean --label?"),
        ("--json", "no such option: --json. Did you mean -f json?"),
        ("-z", "no such option: -z. rocpr --help lists them."),
        ("--label", "requires an argument"),
        ("--seed 1 --seed 2", "--seed takes one value, not '1' and '2'"),
    ],
)
def test_a_usage_error_says_what_is_wrong(arguments, message):
    with pytest.raises(UsageError) as raised:
        parse(arguments.split())
    assert message in str(raised.value)


@pytest.mark.parametrize("flag", ["-h", "--help"])
def test_help_leaves_nothing_to_run(flag, capsys):
    assert parse(["a.csv", flag]) is None
    assert capsys.readouterr().out.startswith("Usage: rocpr")
