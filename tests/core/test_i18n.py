import ast
import copy
import re
from string import Formatter

import pytest
from catalogue import PACKAGE, source_texts

from crabsight.core.errors import CrabsightError
from crabsight.core.i18n import at_place, catalogue, tr, translate

ON_THE_PAGE = ("web/*.py", "data/formats/*.py", "teaching/*.py", "surveys/*.py", "labelling/*.py", "runs/*.py")


def fields(template):
    return sorted(field[1:] for field in Formatter().parse(template) if field[1])


def test_every_text_has_chinese_with_the_same_facts():
    chinese = catalogue("zh")
    assert set(source_texts()) == chinese.keys()
    assert [text for text, own in chinese.items() if not own or fields(text) != fields(own)] == []
    assert [own for own in chinese.values() if re.search(r"[a-z]{2,} [a-z]{2,} [a-z]{2,} ", own)] == []


@pytest.mark.parametrize("pattern", ON_THE_PAGE)
def test_no_error_that_the_page_can_show_is_a_bare_string(pattern):
    bare = [
        f"{path.name}:{node.lineno}"
        for path in PACKAGE.glob(pattern)
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in {"CrabsightError", "MalformedError"}
        if isinstance(node.args[0], ast.Constant | ast.JoinedStr) and path.name != "serve.py"
    ]
    assert bare == []


def test_a_message_is_translated_through_errors_copies_and_joins_but_users_text_is_not():
    message = copy.deepcopy(at_place("Photos {0}", CrabsightError(tr("line {line}", line=3))) + "!")
    assert (message, translate(message, "zh")) == ("Photos {0}: line 3!", "Photos {0}\uff1a第 3 行!")
    assert translate("Photos", "zh") == "Photos"


def test_the_command_line_speaks_from_the_same_catalogue(command):
    assert "文件或文件夹不存在" in command("detect", "absent.jpg", env={"CRABSIGHT_LANGUAGE": "zh"}).stderr
