"""Fail if a JUnit report holds a skipped test. CI has all that any test needs."""

import sys
from xml.etree import ElementTree

skipped = [
    f"Skipped: {case.get('classname')} {case.get('name')}: {skip.get('message')}"
    for case in ElementTree.parse(sys.argv[1]).iter("testcase")
    for skip in case.iter("skipped")
]
sys.exit("\n".join(skipped) or 0)
