import os
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gridnet.bag import BagError
from gridnet.bag.shell import fill, mentioned_in, script_for, variables_for, with_placeholder

PLACES = [
    "printf '<%s>' {}",
    "printf %s '<{}>'",
    'printf %s "<{}>"',
    'printf %s "$(printf "<%s>" {})"',
    'printf %s "`printf "<%s>" {}`"',
    "# it's a comment\nprintf %s \\<{}\\>",
    "head -c -1 <<END\n<{}>\nEND",
    "head -c -1 <<END\n$(printf '<%s>' {})\nEND",
]


def output(command, text):
    variables = variables_for(text, 7)
    script = script_for(command, variables)
    return subprocess.run(script, shell=True, env=os.environ | variables, capture_output=True).stdout.decode()


@pytest.mark.parametrize("command", PLACES)
@settings(max_examples=15)
@given(text=st.text(" \t\n'\"`$(){}\\*;&|<>#!~-é"))
@example(text="$(echo no); `echo no` $HOME *")
def test_an_input_stays_text_wherever_it_stands(command, text):
    assert output(command, text) == f"<{text}>"


def test_the_parts_of_a_path():
    assert output("echo {.} {/} {/.} {#}", "in.d/a.tar.gz") == "in.d/a.tar a.tar.gz a.tar 7\n"
    assert fill("out/{/.}-{#}.png", variables_for("in/a b.jpg", 7)) == "out/a b-7.png"


def test_other_braces_are_left_alone():
    assert output("x=1; echo ${#} ${x} \\{} '\\{}' | awk '{print}'", "a") == "0 1 {} {}\n"


def test_arithmetic_takes_only_numbers():
    assert output("echo $(( {} << 1 ))", "21") == "42\n"
    with pytest.raises(BagError, match="whole number"):
        output("echo $(( {} ))", "x=1")
    assert output("cat <<END\nit's \"$(( {} << 1 ))\nEND\necho {}", "21") == "it's \"42\n21\n"
    with pytest.raises(BagError, match="whole number"):
        output("cat <<END\n$(( {} ))\nEND", "a[$(date)]")


def test_a_quoted_here_document_takes_no_placeholder():
    assert output("cat <<'END'\n$x \\{}\nEND", "a") == "$x \\{}\n"
    with pytest.raises(BagError, match="here-document"):
        output("cat <<'END'\n{}\nEND", "a")


@pytest.mark.parametrize("command", ["wc -l;", "wc -l & ", "sort |"])
def test_an_unused_input_never_becomes_a_command(command):
    with pytest.raises(BagError, match="each input would be run"):
        with_placeholder(command, "[]")


def test_an_unused_input_becomes_the_last_argument():
    assert with_placeholder("gzip -9\n", "[]") == "gzip -9 {}"
    assert with_placeholder("make", "['{}.c']") == "make"
    assert with_placeholder("echo $GRIDNET_INPUT", "[]") == "echo $GRIDNET_INPUT"


def test_words_that_may_be_files():
    words = mentioned_in("./run --conf=a.ini 'my data'<{.}.txt|sort", variables_for("x y.dat", 1))
    assert {"./run", "a.ini", "my data", "x y.txt", "x y.dat"} <= set(words)
