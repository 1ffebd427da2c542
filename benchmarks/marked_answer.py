"""The README's picture: an answer with the words marked that its source does not support.

Run as `python -m benchmarks.marked_answer`. The marks and numbers come from the `grounded` profile.
"""

import argparse
import re
from pathlib import Path

from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

import ptrue
from ptrue.observer.findings import doubtful_in, marked

SOURCE = (
    "Unused goods may be returned within 30 days of delivery. Return postage is paid by the "
    "customer. Refunds are made within five working days."
)
QUESTION = "Can I send back a jacket that does not fit?"
ANSWER = (
    "Unused goods may be returned within 30 days of delivery. A courier will collect the jacket "
    "for free. Refunds are made within five working days."
)
# In pixels, at twice the size at which it is shown.
WIDTH, MARGIN, TEXT, LINE, GAP = 1440, 40, 250, 44, 18
INK, SOFT, RULE, ALARM, TINT = "#22272e", "#59636e", "#dde2e7", "#a8231b", "#fde0dd"


def draw(result: ptrue.Result, source: str) -> Image.Image:
    font = ImageFont.truetype(findfont("DejaVu Sans"), 28)
    image = Image.new("RGB", (WIDTH, 2000), "white")
    pen, y = ImageDraw.Draw(image), MARGIN
    verdict = f"{result.confidence:.2f}, so the decision is to {result.decision}"
    for label, pieces, colour in (
        ("Source", [(source, False)], SOFT),
        ("Question", [(result.question, False)], INK),
        ("Answer", marked(result.answer, doubtful_in(result.spans)), INK),
        ("Confidence", [(verdict, False)], INK),
    ):
        pen.text((MARGIN, y), label, SOFT, font)
        x = TEXT
        for text, doubtful in pieces:
            for word in re.findall(r"\S+\s*|\s+", text):
                if x + font.getlength(word.rstrip()) > WIDTH - MARGIN:
                    x, y = TEXT, y + LINE
                end = x + font.getlength(word)
                if doubtful:
                    pen.rectangle((x, y - 3, end, y + 35), TINT)
                    pen.line((x, y + 35, end, y + 35), ALARM, 3)
                pen.text((x, y), word, ALARM if doubtful else colour, font)
                x = end
        y += LINE + GAP
    height = y + MARGIN - GAP - 10
    pen.rectangle((0, 0, WIDTH - 1, height - 1), outline=RULE, width=2)
    return image.crop((0, 0, WIDTH, height))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default="docs/figures/marked-answer.png")
    options = parser.parse_args()
    result = ptrue.load("grounded").score(QUESTION, ANSWER, context=SOURCE)
    if not doubtful_in(result.spans):
        raise SystemExit(f"Nothing was marked, so there is nothing to draw: {result}")
    draw(result, SOURCE).save(options.output, optimize=True)
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
