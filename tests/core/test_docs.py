"""The manual's examples run and print what the manual shows, and its links resolve.

A block marked `python` is run; `py` marks one that needs hardware or the reader's own files. A block marked `output`
directly after it holds what it prints. There, `...` matches any text, and numbers may differ slightly.
"""

import io
import re
import shutil
from contextlib import redirect_stdout
from decimal import Decimal
from pathlib import Path

import pytest

from showonce.demo import write_samples

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

EXAMPLE_PATTERN = re.compile(r"^```python\n(.*?)^```\n(?:\s*^```output\n(.*?)^```)?", re.M | re.S)
NUMBER_PATTERN = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"


def read_examples(page):
    """Return each example's code and its expected output, which is "" if the page shows none."""
    return EXAMPLE_PATTERN.findall(page.read_text(encoding="utf-8"))


def is_close_number(actual, expected):
    """Counts below 10 must be equal. Other numbers may differ by 2 in the last digit, 0.02 or 0.1%."""
    if expected.isdigit() and int(expected) < 10:
        return float(actual) == int(expected)
    tolerance = max(2 * 10.0 ** Decimal(expected).as_tuple().exponent, 0.02, 1e-3 * abs(float(expected)))
    return abs(float(actual) - float(expected)) <= tolerance + 1e-9


def matches_output(actual, expected):
    pattern, expected_numbers = "", []
    for token in re.split(rf"(\.\.\.|{NUMBER_PATTERN})", " ".join(expected.split())):
        if re.fullmatch(NUMBER_PATTERN, token):
            pattern += f"({NUMBER_PATTERN})"
            expected_numbers.append(token)
        else:
            pattern += ".*?" if token == "..." else re.escape(token)
    match = re.fullmatch(pattern, " ".join(actual.split()))
    return bool(match) and all(map(is_close_number, match.groups(), expected_numbers))


def read_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    import showonce

    write_samples(directory := tmp_path_factory.mktemp("demo"))
    showonce.teach(directory / "teach.png", (182, 167, 276, 146), name="bracket").save(directory / "bracket.part")
    return directory


@pytest.mark.parametrize(
    ("actual", "expected", "is_match"),
    [
        ("x 787.63 px\n", "x 787.61 px", True),
        ("-0.001", "0.004", True),
        ("took 12.5 ms, still", "took ... ms, still", True),
        ("x 790.00 px", "x 787.61 px", False),
        ("4 matches", "3 matches", False),
        ("-3.00 degrees", "3.00 degrees", False),
        ("moved", "still", False),
        ("1.0\n2.0", "1.0", False),
    ],
)
def test_output_comparison_tolerates_only_small_numeric_changes(actual, expected, is_match):
    assert matches_output(actual, expected) is is_match


@pytest.mark.parametrize("page", [page for page in PAGES if read_examples(page)], ids=lambda page: page.name)
def test_examples_print_documented_output(page, demo_directory, tmp_path, monkeypatch, request):
    if any("showonce.sim" in code for code, _ in read_examples(page)):
        request.getfixturevalue("opengl")
    monkeypatch.chdir(shutil.copytree(demo_directory, tmp_path / "demo"))
    namespace = {"__name__": "__main__"}
    for code, expected in read_examples(page):
        with redirect_stdout(io.StringIO()) as output:
            exec(compile(code, page.name, "exec"), namespace)
        assert matches_output(output.getvalue(), expected), f"expected an `output` block of:\n{output.getvalue()}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in read_anchors(target), anchor


def test_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text(encoding="utf-8")] == []
