from importlib.metadata import version

from labsupport.commands import pins


def test_only_a_library_that_the_lab_uses_and_that_differs_is_named(tmp_path):
    path = tmp_path / "constraints.txt"
    lines = [
        "# Pins",
        f"langgraph=={version('langgraph')}",
        "langgraph==0.1 ; python_version < '3'",
        "hypothesis==0.1",  # installed, but not for the lessons
        "absent==0.1",
    ]
    path.write_text("\n".join(lines), encoding="utf-8")
    assert pins.warning(path) == ""

    path.write_text("\n".join([*lines, "langchain-core==0.1"]), encoding="utf-8")
    _, difference, remedy = pins.warning(path).splitlines()
    assert difference == f"  langchain-core {version('langchain-core')}, tested on 0.1"
    assert f'-c "{path}"' in remedy
