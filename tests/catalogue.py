"""The texts that the package marks for translation."""

import json
import re
from pathlib import Path

from babel.messages.extract import extract_from_file

import crabsight

PACKAGE = Path(crabsight.__file__).parent


def source_texts():
    """In the order of the files."""
    texts = [
        text
        for path in sorted(PACKAGE.rglob("*.py"))
        for _, text, *_ in extract_from_file("python", path, {"tr": None, "tr_noop": None})
    ]
    for path in sorted(PACKAGE.rglob("*.js")):
        texts += map(json.loads, re.findall(r'\btr\(\s*("(?:[^"\\]|\\.)*")', path.read_text("utf-8")))
    return list(dict.fromkeys(texts))
