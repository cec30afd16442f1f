"""Draw each picture in the docs from the lines above it: ``python -m tests.figures``."""

import contextlib
import doctest
import re

from tests.support import ROOT, reference_path


def main():
    for page in sorted(ROOT.glob("docs/*.md")):
        text, names = page.read_text("utf-8"), {}
        blocks = re.findall(r"```pycon\n(.*?)```\s*(?:!\[.*?\]\((.*?)\))?", text, re.DOTALL)
        last = max((i for i, (_, picture) in enumerate(blocks) if picture), default=-1)
        for code, picture in blocks[: last + 1]:
            for example in doctest.DocTestParser().get_examples(code):
                if "to_netcdf" not in example.source:
                    exec(example.source, names)
            if picture:
                names["figure"].figure.savefig(ROOT / "docs" / picture, dpi=90)


if __name__ == "__main__":
    with contextlib.chdir(reference_path("data")):
        main()
