"""Reading a run's output as a user's script would."""

import csv
import json
from html.parser import HTMLParser


def result(out, case):
    return json.loads((out / case / "result.json").read_bytes())


def rows(out):
    with (out / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    """Every file below a folder, by its relative path."""
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Page(HTMLParser):
    """A page's elements as (tag, attributes), and its pieces of text with the tag before each."""

    def __init__(self, path):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        if data.strip():
            self.texts.append((self.elements[-1][0], data.strip()))

    def text_of(self, *tags):
        return [text for tag, text in self.texts if tag in tags]
