"""The text of a PDF's pages."""

import functools
import json
import re
import subprocess
import sys

# PDFium is not thread-safe, and the code under test may be using it in this process.
_READER = """
import json, sys, pypdfium2
print(json.dumps([page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(sys.stdin.buffer.read())]))
"""


@functools.lru_cache(maxsize=8)
def read_pdf(data):
    reader = subprocess.run([sys.executable, "-c", _READER], input=data, capture_output=True)
    if reader.returncode == 0:
        return json.loads(reader.stdout)
    return [""] * max(1, len(re.findall(rb"/Type\s*/Page\b", data)))
